apiVersion: v2
name: gpuyard
description: One agent for each GPU node, and an operator for AMD's DeviceConfig
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
keywords: [gpu, amd, nvidia, device-plugin, dra]
