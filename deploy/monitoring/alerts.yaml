# Prometheus rules for the agent's metrics, without a --metrics-prefix. For the Prometheus operator,
# put this under the spec of a PrometheusRule.
groups:
  - name: gpuyard
    rules:
      - alert: GpuUnhealthy
        expr: max by (hostname, pci_address) (gpu_health) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "GPU {{ $labels.pci_address }} on {{ $labels.hostname }} is lost, hung or has uncorrectable errors."
          description: "No new pod gets it. kubectl describe node {{ $labels.hostname }} gives the cause and the fix."
      - alert: GpuNodeProblem
        expr: max by (hostname, id) (gpuyard_finding{level="error", id!~"gpu-lost|gpu-hung|ecc-errors"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.hostname }} has the finding {{ $labels.id }}."
          description: "kubectl describe node {{ $labels.hostname }} gives the evidence and the fix."
      - alert: GpuNotClean
        expr: max by (hostname, pci_address) (gpuyard_finding{id="gpu-not-clean"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.pci_address }} on {{ $labels.hostname }} is occupied, though no pod has it."
      - alert: GpuAgentGone
        expr: count by (hostname) (gpu_health offset 30m) unless count by (hostname) (gpu_health)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.hostname }} has stopped reporting its GPUs."
      - alert: GpuThermalThrottling
        # The counters are milliseconds, so 100 a second is a tenth of the time.
        expr: >-
          max by (hostname, pci_address) (
            rate(gpu_violation_socket_thermal_residency_accumulated[5m]) > 100
            or rate(gpu_violation_hbm_thermal_residency_accumulated[5m]) > 100)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Heat slows GPU {{ $labels.pci_address }} on {{ $labels.hostname }}."
      - alert: GpuCorrectedErrorsGrowing
        expr: sum by (hostname, pci_address) (increase(gpu_ecc_correct_total[1h])) > 100
        labels: {severity: warning}
        annotations:
          summary: "GPU {{ $labels.pci_address }} on {{ $labels.hostname }} corrects over 100 errors an hour."
      - alert: GpuPcieReplays
        expr: sum by (hostname, pci_address) (rate(pcie_replay_count[10m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The PCIe link of GPU {{ $labels.pci_address }} on {{ $labels.hostname }} keeps resending."
