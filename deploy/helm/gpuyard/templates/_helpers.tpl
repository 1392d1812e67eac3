{{- define "gpuyard.labels" -}}
app.kubernetes.io/name: gpuyard
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "gpuyard.image" -}}
{{- $image := .Values.image -}}
{{- required "set image.repository: no image is published, and docs/kubernetes.md shows how to build one" $image.repository -}}
{{- if $image.digest -}}
@{{ $image.digest }}
{{- else if or $image.tag (not (regexMatch "[:@][^/]*$" $image.repository)) -}}
:{{ kindIs "float64" $image.tag | ternary (int64 $image.tag) $image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end }}

{{/* Where DeviceConfigs are served, joined by commas. */}}
{{- define "gpuyard.namespaces" -}}
{{- $spaces := append (.Values.namespaces | default list) .Release.Namespace -}}
{{- $usual := "openshift-amd-gpu" -}}
{{- if and .Values.namespaces (or (.Capabilities.APIVersions.Has "security.openshift.io/v1") (lookup "v1" "Namespace" "" $usual)) -}}
{{- if eq (join "," .Values.namespaces) "kube-amd-gpu" }}{{ $spaces = append $spaces $usual }}{{ end -}}
{{- end -}}
{{ $spaces | uniq | sortAlpha | join "," }}
{{- end }}

{{/* The pod of the operator, and with `uninstall` that of the hook which clears the nodes. */}}
{{- define "gpuyard.operatorPod" -}}
{{- $uninstall := .uninstall -}}
{{- with .root -}}
{{- $agent := merge (dict "imagePullPolicy" .Values.image.pullPolicy "imagePullSecrets" .Values.image.pullSecrets "ipv6" .Values.ipv6) (deepCopy .Values.agent) -}}
metadata:
  labels: {app.kubernetes.io/name: gpuyard, app.kubernetes.io/component: {{ $uninstall | ternary "uninstall" "operator" }}}
spec:
  serviceAccountName: gpuyard-operator
  restartPolicy: {{ $uninstall | ternary "Never" "Always" }}
  imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
  nodeSelector: {{ toJson .Values.operator.nodeSelector }}
  priorityClassName: {{ .Values.operator.priorityClassName | quote }}
  # On a single node, it must be able to come back in the middle of an upgrade or a partitioning.
  tolerations: {{ concat .Values.operator.tolerations (list (dict "key" "amd-gpu-driver-upgrade" "operator" "Exists") (dict "key" "amd-dcm" "operator" "Exists")) | toJson }}
  securityContext:
    runAsNonRoot: true
    seccompProfile: {type: RuntimeDefault}
    {{- if not (or .Values.olm.render (.Capabilities.APIVersions.Has "security.openshift.io/v1")) }}
    runAsUser: 65532
    {{- end }}
  containers:
    - name: operator
      image: {{ include "gpuyard.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command:
        - gpuyard-kube
        - operator
        - {{ print "--image=" (include "gpuyard.image" .) | quote }}
        {{- if not .Values.olm.render }}
        - --namespaces={{ include "gpuyard.namespaces" . }}
        {{- end }}
        - {{ print "--agent=" (toJson $agent) | quote }}
        - --step-timeout={{ int .Values.operator.stepTimeoutSeconds }}
        - --lease={{ int .Values.operator.leaseSeconds }}
        {{- if not .Values.discovery }}
        - --no-discovery
        {{- end }}
        {{- if $uninstall }}
        - --uninstall
        {{- else }}
        - --probes={{ .Values.ipv6 | ternary "[::]" "0.0.0.0" }}:8081
      ports: [{name: metrics, containerPort: 8081}]
      livenessProbe: {httpGet: {path: /healthz, port: 8081}, periodSeconds: 20, timeoutSeconds: 5}
      readinessProbe: {httpGet: {path: /readyz, port: 8081}, periodSeconds: 2, timeoutSeconds: 5}
        {{- end }}
      resources: {{ toJson .Values.operator.resources }}
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
{{- end }}
{{- end }}

{{- define "gpuyard.operatorDeployment" -}}
replicas: {{ .Values.operator.replicas }}
selector:
  matchLabels: {app.kubernetes.io/name: gpuyard, app.kubernetes.io/component: operator}
template: {{- include "gpuyard.operatorPod" (dict "root" . "uninstall" false) | nindent 2 }}
{{- end }}
