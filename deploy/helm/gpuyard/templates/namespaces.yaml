{{- range include "gpuyard.namespaces" . | splitList "," }}
{{- if and $.Values.createNamespaces (ne . $.Release.Namespace) (not (lookup "v1" "Namespace" "" .)) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote . }}
  labels:
    pod-security.kubernetes.io/enforce: privileged
  annotations:
    helm.sh/resource-policy: keep
{{- end }}
{{- end }}
