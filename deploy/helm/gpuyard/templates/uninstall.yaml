{{- /* Without this hook, the agents would go on running, and a DeviceConfig could not be deleted. */}}
apiVersion: batch/v1
kind: Job
metadata:
  name: gpuyard-uninstall
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gpuyard.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
spec:
  backoffLimit: 2
  activeDeadlineSeconds: 270
  template: {{- include "gpuyard.operatorPod" (dict "root" . "uninstall" true) | nindent 4 }}
