{{- /* From 1.30, these policies are stable and a pod's token names its node. */}}
{{- if and .Values.admissionPolicy (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- $agents := list }}
{{- range include "gpuyard.namespaces" . | splitList "," }}
{{- $agents = append $agents (print "system:serviceaccount:" . ":gpuyard-agent") }}
{{- end }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: gpuyard-agent
  labels: {{- include "gpuyard.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: ["", resource.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [nodes, nodes/status, events, resourceslices]
  matchConditions:
    - name: agent
      expression: {{ print "request.userInfo.username in " (toJson $agents) | quote }}
  variables:
    - name: own
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: node
      expression: request.resource.resource == 'nodes'
    - name: versions
      expression: "[dyn(object), dyn(oldObject)].filter(o, o != null)"
    - name: labels
      expression: variables.versions.map(o, o.metadata.?labels.orValue({}))
    - name: annotations
      expression: variables.versions.map(o, o.metadata.?annotations.orValue({}))
    - name: conditions
      expression: >-
        variables.versions.map(o, o.?status.?conditions.orValue([]).filter(c, !(c.type in ['GPUProblem', 'GPUTestFailed'])))
    - name: allocatable
      expression: variables.versions.map(o, o.?status.?allocatable.orValue({}))
  validations:
    - message: an agent may write only what concerns its own Node
      reason: Forbidden
      expression: >-
        variables.own != '' && variables.versions.all(o, variables.own == (variables.node ? o.metadata.name
          : request.resource.resource == 'events' ? o.involvedObject.?name.orValue('')
          : o.spec.?nodeName.orValue('')))
    - message: an agent may write only the ResourceSlices of gpu.amd.com
      reason: Forbidden
      expression: >-
        request.resource.resource != 'resourceslices' || variables.versions.all(o, o.spec.driver == 'gpu.amd.com')
    - message: an agent may change only its own labels
      reason: Forbidden
      expression: >-
        !variables.node || variables.labels.all(one, one.all(key,
          variables.labels.all(other, key in other && other[key] == one[key]) ||
          key.matches('^((beta[.])?amd[.]com/gpu[.]|nvidia[.]com/gpu[.]|metricsexporter[.]amd[.]com[.]gpu[.]|gpuyard[.]io/)') ||
          key.matches('^feature[.]node[.]kubernetes[.]io/(pci-10(02|de)[.]present|amd-v?gpu(-[a-z0-9]+)?)$')))
    - message: an agent may change only its own annotations
      reason: Forbidden
      expression: >-
        !variables.node || variables.annotations.all(one, one.all(key, key.startsWith('gpuyard.io/labels') ||
          key in ['gpuyard.io/partition-modes', 'gpuyard.io/partition-result', 'gpuyard.io/test-result'] ||
          variables.annotations.all(other, key in other && other[key] == one[key])))
    - message: an agent may not change its Node's spec, owners or finalizers
      reason: Forbidden
      expression: >-
        !variables.node || object.?spec == oldObject.?spec &&
          object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
          object.metadata.?finalizers == oldObject.metadata.?finalizers
    - message: of its Node's status, an agent may change only the conditions GPUProblem and GPUTestFailed, and the allocatable GPUs
      reason: Forbidden
      expression: >-
        !variables.node || variables.conditions[0] == variables.conditions[1] &&
          variables.versions.all(o, o.status.all(key, key in ['conditions', 'allocatable'] ||
            variables.versions.all(other, key in other.status && other.status[key] == o.status[key]))) &&
          variables.allocatable.all(one, one.all(key, variables.allocatable.all(other, key in other &&
            (other[key] == one[key] || key.matches('^(amd|nvidia)[.]com/')))))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: gpuyard-agent
  labels: {{- include "gpuyard.labels" . | nindent 4 }}
spec:
  policyName: gpuyard-agent
  validationActions: [Deny]
{{- end }}
