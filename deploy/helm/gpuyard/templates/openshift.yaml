{{- if .Capabilities.APIVersions.Has "security.openshift.io/v1" }}
apiVersion: security.openshift.io/v1
kind: SecurityContextConstraints
metadata:
  name: gpuyard-agent
  labels: {{- include "gpuyard.labels" . | nindent 4 }}
allowPrivilegedContainer: true
allowPrivilegeEscalation: true
allowHostDirVolumePlugin: true
allowHostNetwork: true
allowHostPorts: true
allowHostIPC: false
allowHostPID: false
readOnlyRootFilesystem: true
runAsUser: {type: RunAsAny}
seLinuxContext: {type: RunAsAny}
fsGroup: {type: RunAsAny}
supplementalGroups: {type: RunAsAny}
volumes: [configMap, downwardAPI, emptyDir, hostPath, projected, secret]
{{- range $space := include "gpuyard.namespaces" . | splitList "," }}
{{- range $account, $scc := dict "gpuyard-agent" "gpuyard-agent" "gpuyard-driver" "privileged" }}
{{ include "gpuyard.grant" (dict "root" $ "name" (print $account "-scc") "space" $space "account" $account "homes" (list $space) "rules" (include "gpuyard.sccRule" $scc)) }}
{{- end }}
{{- end }}
{{- end }}
