image:
  # This is required, since no image is published. docs/kubernetes.md shows how to build one.
  repository: ""
  # An empty tag means the chart's appVersion. A digest takes the place of the tag.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  # These Secrets, such as [{name: registry}], must exist in every namespace below.
  pullSecrets: []

# DeviceConfigs are served in these namespaces and in the release's own, and refused elsewhere.
# Whoever can make a DeviceConfig or a pod in one of them is root on the GPU nodes.
# The default list also brings openshift-amd-gpu, on OpenShift and wherever that namespace exists.
namespaces: [kube-amd-gpu]
# The chart creates the namespaces that are missing, and leaves them when it is uninstalled.
createNamespaces: true

# Discovery finds the GPU nodes, and sets the labels that DeviceConfigs select them by. Turn it off
# if Node Feature Discovery sets them.
discovery: true

# This lets the operator write MachineConfigs on OpenShift, which the annotation
# gpuyard.io/blacklist needs. That right is root on the control plane.
machineConfigs: false

# The admission policy confines each agent to its own Node, from Kubernetes 1.30.
admissionPolicy: true

# Set this if the cluster's pods have no IPv4 address.
ipv6: false

operator:
  replicas: 1
  # A node may take this long for each step of a driver upgrade after the drain.
  stepTimeoutSeconds: 3600
  # A replica takes over from a dead one after this time.
  leaseSeconds: 15
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    limits: {memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  priorityClassName: ""

agent:
  # Every agent gets these flags of `gpuyard-kube agent`, such as [--require-clean].
  args: []
  env: []
  # This applies only to DeviceConfigs that have no AMD GPUs. The agent finds NVML without it.
  runtimeClassName: ""
  # The agent runs this image under a DeviceConfig with testRunner. Build it on a base with ROCm.
  testImage: ""
  # This also serves the metrics of an amd.io DeviceConfig on port 9110 of each node, to anyone.
  metricsHostPort: false
  priorityClassName: system-node-critical
  tolerations: []
  resources:
    requests: {cpu: 10m, memory: 40Mi}
  # This is kubelet's --root-dir. The directory of the device plugins does not move with it.
  kubeletDir: /var/lib/kubelet
  hostRoot: /

olm:
  # scripts/olm-bundle sets this to render a ClusterServiceVersion. Do not install with it.
  render: false
