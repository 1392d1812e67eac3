image:
  # Required: no image is published. docs/kubernetes.md shows how to build one.
  repository: ""
  # The chart's appVersion if empty. A digest takes the tag's place.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  # Such as [{name: registry}]. They must exist in every namespace below.
  pullSecrets: []

# DeviceConfigs are served in these namespaces and in the release's own, and refused elsewhere.
# Whoever can make a DeviceConfig or a pod in one of them is root on the GPU nodes.
namespaces: [kube-amd-gpu, openshift-amd-gpu]
# Makes those that are missing, and leaves them when the chart is uninstalled.
createNamespaces: true

# Finds AMD GPUs, and sets the two labels that the default selectors use. Turn it off if Node
# Feature Discovery sets them.
discovery: true

# Confines each agent to its own Node, from Kubernetes 1.30.
admissionPolicy: true

# For clusters whose pods have no IPv4 address.
ipv6: false

operator:
  replicas: 1
  # How long a node may take for each step of a driver upgrade; a build is the longest.
  stepTimeoutSeconds: 3600
  # How soon a replica takes over from a dead one.
  leaseSeconds: 15
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

agent:
  # More flags for `gpuyard-kube agent`, such as [--require-clean].
  args: []
  env: []
  # For NVML, which NVIDIA's runtime brings: nvidia.
  runtimeClassName: ""
  priorityClassName: system-node-critical
  tolerations: []
  resources:
    requests: {cpu: 10m, memory: 40Mi}
  kubeletDir: /var/lib/kubelet
  hostRoot: /

olm:
  # Adds a ClusterServiceVersion to the output, for scripts/olm-bundle. Not for installing.
  render: false
