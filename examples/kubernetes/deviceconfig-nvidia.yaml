# Offers NVIDIA's GPUs. The nodes need NVIDIA's driver and container toolkit, and its CDI spec.
apiVersion: amd.com/v1alpha1
kind: DeviceConfig
metadata: {name: nvidia, namespace: kube-amd-gpu}
spec:
  selector: {feature.node.kubernetes.io/pci-10de.present: "true"}
  driver: {enable: false}
  metricsExporter: {enable: true}
