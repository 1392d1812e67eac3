# Gives the internal registry of a single-node cluster a directory on the node's disk, which must
# exist. docs/openshift.md has all the steps.
apiVersion: v1
kind: PersistentVolume
metadata: {name: image-registry}
spec:
  capacity: {storage: 100Gi}
  accessModes: [ReadWriteOnce]
  persistentVolumeReclaimPolicy: Retain
  claimRef: {name: image-registry-storage, namespace: openshift-image-registry}
  local: {path: /var/srv/image-registry}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: node-role.kubernetes.io/master, operator: Exists}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: image-registry-storage, namespace: openshift-image-registry}
spec:
  accessModes: [ReadWriteOnce]
  storageClassName: ""
  volumeName: image-registry
  resources:
    requests: {storage: 100Gi}
