apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpuyard-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuyard.labels" . | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpuyard-operator
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuyard.labels" . | nindent 4 }}
spec: {{- include "gpuyard.operatorDeployment" . | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  name: gpuyard-operator-metrics
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuyard.labels" . | nindent 4 }}
spec:
  selector: {app.kubernetes.io/name: gpuyard, app.kubernetes.io/component: operator}
  ports: [{name: metrics, port: 8081, targetPort: metrics}]
{{- $grant := dict "root" . "account" "gpuyard-operator" "homes" (list .Release.Namespace) }}
{{ include "gpuyard.grant" (merge (dict "name" "gpuyard-operator" "rules" (include "gpuyard.operatorClusterRules" .)) $grant) }}
{{ include "gpuyard.grant" (merge (dict "name" "gpuyard-lease" "space" .Release.Namespace "rules" (include "gpuyard.leaseRules" .)) $grant) }}
{{- range include "gpuyard.namespaces" . | splitList "," }}
{{ include "gpuyard.grant" (merge (dict "name" "gpuyard-operator" "space" . "rules" (include "gpuyard.operatorRules" $)) $grant) }}
{{- end }}
