# Has KMM build and load AMD's driver. Change the version to upgrade up to two nodes at a time.
apiVersion: amd.com/v1alpha1
kind: DeviceConfig
metadata: {name: gpus, namespace: kube-amd-gpu}
spec:
  driver:
    version: "30.30"
    image: example.com/drivers/amdgpu
    imageRegistrySecret: {name: registry}
    upgradePolicy:
      maxParallelUpgrades: 2
      rebootRequired: false
      nodeDrainPolicy: {timeoutSeconds: 3600}
