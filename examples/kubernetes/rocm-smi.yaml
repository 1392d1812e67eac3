# Runs rocm-smi with one GPU:  kubectl create -f rocm-smi.yaml; kubectl logs -f rocm-smi
apiVersion: v1
kind: Pod
metadata:
  name: rocm-smi
spec:
  restartPolicy: Never
  containers:
    - name: rocm-smi
      image: rocm/dev-ubuntu-24.04:6.4.3
      command: [/opt/rocm/bin/rocm-smi]
      resources:
        limits:
          amd.com/gpu: 1
