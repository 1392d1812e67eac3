{{- if .Values.olm.render }}
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: gpuyard.v{{ .Chart.AppVersion }}
  annotations:
    capabilities: Seamless Upgrades
    categories: AI/Machine Learning,Drivers and plugins
    containerImage: {{ include "gpuyard.image" . | quote }}
    operatorframework.io/suggested-namespace: openshift-amd-gpu
    alm-examples: |
      [{"apiVersion": "amd.io/v1alpha1", "kind": "DeviceConfig", "metadata": {"name": "gpus"}, "spec": {}},
       {"apiVersion": "amd.com/v1alpha1", "kind": "DeviceConfig", "metadata": {"name": "gpus"},
        "spec": {"driver": {"enable": false}, "metricsExporter": {"enable": true}}}]
spec:
  displayName: gpuyard
  description: {{ .Chart.Description }}. An out-of-tree driver needs the Kernel Module Management operator.
  version: {{ .Chart.AppVersion }}
  minKubeVersion: 1.27.0
  maturity: alpha
  keywords: {{ toJson .Chart.Keywords }}
  provider: {name: gpuyard}
  relatedImages:
    - {name: gpuyard, image: {{ include "gpuyard.image" . | quote }}}
  customresourcedefinitions:
    owned:
      {{- range list "amd.com" "amd.io" }}
      - name: deviceconfigs.{{ . }}
        version: v1alpha1
        kind: DeviceConfig
        displayName: DeviceConfig ({{ . }})
        description: Which nodes offer their GPUs, and with which driver
      {{- end }}
  installModes:
    - {type: OwnNamespace, supported: true}
    - {type: SingleNamespace, supported: false}
    - {type: MultiNamespace, supported: false}
    - {type: AllNamespaces, supported: false}
  install:
    strategy: deployment
    spec:
      deployments:
        - name: gpuyard-operator
          spec: {{- include "gpuyard.operatorDeployment" . | nindent 12 }}
      clusterPermissions:
        - serviceAccountName: gpuyard-operator
          rules: {{- include "gpuyard.operatorClusterRules" . | nindent 12 }}
        - serviceAccountName: gpuyard-agent
          rules: {{- include "gpuyard.agentClusterRules" . | nindent 12 }}
      permissions:
        - serviceAccountName: gpuyard-operator
          rules:
            {{- include "gpuyard.operatorRules" . | nindent 12 }}
            {{- include "gpuyard.leaseRules" . | nindent 12 }}
        {{- range list "gpuyard-agent" "gpuyard-driver" }}
        - serviceAccountName: {{ . }}
          rules: {{- include "gpuyard.sccRule" "privileged" | nindent 12 }}
        {{- end }}
{{- end }}
