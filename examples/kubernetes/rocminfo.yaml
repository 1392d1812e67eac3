# Shows the one GPU that the pod is given:  kubectl create -f rocminfo.yaml; kubectl logs -f rocminfo
apiVersion: v1
kind: Pod
metadata:
  name: rocminfo
spec:
  restartPolicy: Never
  containers:
    - name: rocminfo
      image: rocm/dev-ubuntu-24.04:6.4.3
      command: [/opt/rocm/bin/rocminfo]
      resources:
        limits:
          amd.com/gpu: 1
