{{- if .Capabilities.APIVersions.Has "resource.k8s.io/v1" }}
{{- $found := lookup "resource.k8s.io/v1" "DeviceClass" "" "gpu.amd.com" }}
{{- if or (not $found) (eq (dig "metadata" "labels" "app.kubernetes.io/name" "" $found) "gpuyard") }}
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: gpu.amd.com
  labels: {{- include "gpuyard.labels" . | nindent 4 }}
spec:
  selectors:
    - cel: {expression: "device.driver == 'gpu.amd.com'"}
{{- end }}
{{- end }}
