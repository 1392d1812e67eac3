# With --allocator=dra: two GPUs or partitions of at least 32 GiB, below one PCIe root.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: two-close-gpus
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly:
            deviceClassName: gpu.amd.com
            count: 2
            selectors:
              - cel:
                  expression: device.capacity["gpu.amd.com"].memory.compareTo(quantity("32Gi")) >= 0
      constraints:
        - matchAttribute: resource.kubernetes.io/pcieRoot
---
apiVersion: v1
kind: Pod
metadata:
  name: dra
spec:
  restartPolicy: Never
  resourceClaims:
    - {name: gpus, resourceClaimTemplateName: two-close-gpus}
  containers:
    - name: rocminfo
      image: rocm/dev-ubuntu-24.04:6.4.3
      command: [/opt/rocm/bin/rocminfo]
      resources:
        claims:
          - name: gpus
