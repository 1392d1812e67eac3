{{- /* The operator makes the pods. These are their accounts; gpuyard-driver loads modules and reboots. */}}
{{- $spaces := include "gpuyard.namespaces" . | splitList "," }}
{{- range $space := $spaces }}
{{- range list "gpuyard-agent" "gpuyard-driver" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ . }}
  namespace: {{ quote $space }}
  labels: {{- include "gpuyard.labels" $ | nindent 4 }}
{{- end }}
{{- end }}
{{ include "gpuyard.grant" (dict "root" . "name" "gpuyard-agent" "account" "gpuyard-agent" "homes" $spaces "rules" (include "gpuyard.agentClusterRules" .)) }}
