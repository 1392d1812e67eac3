# Offers the GPUs with the driver that the nodes already have, and serves their metrics.
apiVersion: amd.com/v1alpha1
kind: DeviceConfig
metadata: {name: gpus, namespace: kube-amd-gpu}
spec:
  driver: {enable: false}
  metricsExporter: {enable: true}
