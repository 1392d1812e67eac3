# Proves the GPUs that the pod is given. The pod fails unless they pass.
# The image needs HIP and hipRTC, so build it on one of AMD's, and put its name below:
#   podman build --build-arg BASE=rocm/dev-ubuntu-24.04:6.4.3 -t REGISTRY/gpuyard:rocm .
apiVersion: v1
kind: Pod
metadata:
  name: prove
spec:
  restartPolicy: Never
  containers:
    - name: prove
      image: localhost/gpuyard:rocm
      command: [gpuyard, prove]
      workingDir: /report
      volumeMounts:
        - {name: report, mountPath: /report}
      resources:
        limits:
          amd.com/gpu: 1
  volumes:
    - {name: report, emptyDir: {}}
