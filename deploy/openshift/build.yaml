# Builds gpuyard's image from a checkout, into OpenShift's internal registry, which must be on.
# docs/openshift.md has all the steps.
apiVersion: v1
kind: Namespace
metadata:
  name: openshift-amd-gpu
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: image.openshift.io/v1
kind: ImageStream
metadata: {name: gpuyard, namespace: openshift-amd-gpu}
---
apiVersion: build.openshift.io/v1
kind: BuildConfig
metadata: {name: gpuyard, namespace: openshift-amd-gpu}
spec:
  source: {type: Binary, binary: {}}
  strategy:
    type: Docker
    dockerStrategy: {dockerfilePath: Containerfile}
  output:
    to: {kind: ImageStreamTag, name: "gpuyard:latest"}
  resources:
    requests: {cpu: "2", memory: 4Gi}
