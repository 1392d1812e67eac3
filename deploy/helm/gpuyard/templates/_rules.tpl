{{/* Every permission, for the chart and the OLM bundle alike. Nobody may read a Secret. */}}

{{- define "gpuyard.operatorClusterRules" -}}
# In all namespaces, so that one in the wrong place is told so.
- {apiGroups: [amd.com, amd.io], resources: [deviceconfigs], verbs: [list, watch, patch]}
- {apiGroups: [amd.com, amd.io], resources: [deviceconfigs/status], verbs: [patch]}
- {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
- {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
- {apiGroups: [""], resources: [pods], verbs: [list]}
- {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
- {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list]}
# A drain asks whether a pod's claim is for a GPU.
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
- {apiGroups: [resource.k8s.io], resources: [deviceclasses], resourceNames: [gpu.amd.com], verbs: [list, watch]}
- {apiGroups: [imageregistry.operator.openshift.io], resources: [configs], resourceNames: [cluster], verbs: [list, watch]}
{{- if .Values.machineConfigs }}
# Whoever may write a MachineConfig is root on every node, those of the control plane too.
- {apiGroups: [machineconfiguration.openshift.io], resources: [machineconfigs], verbs: [get, list, create, patch]}
- {apiGroups: [machineconfiguration.openshift.io], resources: [machineconfigpools], verbs: [list]}
{{- end }}
{{- end }}

{{- define "gpuyard.operatorRules" -}}
- {apiGroups: [apps], resources: [daemonsets], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [""], resources: [configmaps, services], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [kmm.sigs.x-k8s.io], resources: [modules], verbs: [get, list, watch, create, patch, delete]}
- {apiGroups: [monitoring.coreos.com], resources: [servicemonitors], verbs: [get, list, watch, create, patch, delete]}
# The pods that reboot a node, write its modprobe file and check an image.
- {apiGroups: [""], resources: [pods], verbs: [list, watch, create, patch, delete]}
# These tell why a driver or an agent is missing.
- {apiGroups: [""], resources: [events], verbs: [list, watch, create]}
- {apiGroups: [kmm.sigs.x-k8s.io], resources: [moduleimagesconfigs], verbs: [list, watch]}
- {apiGroups: [build.openshift.io], resources: [builds], verbs: [list]}
# For uninstalling.
- {apiGroups: [amd.com, amd.io], resources: [deviceconfigs], verbs: [delete]}
{{- end }}

{{- define "gpuyard.leaseRules" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [gpuyard-operator], verbs: [get, update, patch]}
# Uninstalling makes this account the Lease's owner, so that both go together.
- {apiGroups: [""], resources: [serviceaccounts], resourceNames: [gpuyard-operator], verbs: [get]}
{{- end }}

{{/* RBAC cannot say "its own Node". The admission policy does. */}}
{{- define "gpuyard.agentClusterRules" -}}
- {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
- {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
- {apiGroups: [""], resources: [events], verbs: [create]}
- {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
- {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch, create, patch, delete]}
{{- end }}

{{/* Takes the name of one of OpenShift's SecurityContextConstraints. */}}
{{- define "gpuyard.sccRule" -}}
- {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [{{ . }}], verbs: [use]}
{{- end }}

{{/* A Role, or with no `space` a ClusterRole, and its binding to `account` in each of `homes`. */}}
{{- define "gpuyard.grant" -}}
{{- $kind := .space | empty | ternary "ClusterRole" "Role" }}
{{- range list $kind (print $kind "Binding") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}
metadata:
  name: {{ $.name }}
  {{- with $.space }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "gpuyard.labels" $.root | nindent 4 }}
{{- if eq . $kind }}
rules: {{- $.rules | nindent 2 }}
{{- else }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $.name }}}
subjects:
  {{- range $.homes }}
  - {kind: ServiceAccount, name: {{ $.account }}, namespace: {{ quote . }}}
  {{- end }}
{{- end }}
{{- end }}
{{- end }}
