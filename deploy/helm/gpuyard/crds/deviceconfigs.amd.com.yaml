apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: deviceconfigs.amd.com
spec:
  group: amd.com
  scope: Namespaced
  names: {kind: DeviceConfig, listKind: DeviceConfigList, plural: deviceconfigs, singular: deviceconfig, shortNames: [gpue]}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Nodes, type: integer, jsonPath: .status.devicePlugin.nodesMatchingSelectorNumber}
        - {name: Available, type: integer, jsonPath: .status.devicePlugin.availableNumber}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, priority: 1, jsonPath: '.status.conditions[?(@.type=="Ready")].message'}
      schema:
        openAPIV3Schema:
          type: object
          description: Which nodes offer their GPUs, and with which driver.
          properties:
            spec:
              type: object
              description: "A field that gpuyard does not act on is kept, and named in the condition FieldsIgnored."
              x-kubernetes-preserve-unknown-fields: true
              properties:
                selector:
                  type: object
                  description: "Default feature.node.kubernetes.io/amd-gpu=true."
                  additionalProperties: {type: string}
                driver:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    enable: {type: boolean, description: "Default true: KMM builds and loads amdgpu."}
                    driverType: {type: string, description: "Only container is supported."}
                    version: {type: string, description: "The version of amdgpu. By default, it is the one that the nodes have."}
                    image: {type: string, description: "The repository for driver images, without a tag."}
                    blacklist:
                      type: boolean
                      description: "Write a modprobe file on each node that keeps the in-tree amdgpu from loading at boot."
                    useSourceImage: {type: boolean, description: "On CoreOS, build from AMD's source image."}
                    amdgpuInstallerRepoURL: {type: string}
                    imageRegistrySecret:
                      type: object
                      properties: {name: {type: string}}
                      x-kubernetes-preserve-unknown-fields: true
                    imageRegistryTLS:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        insecure: {type: boolean}
                        insecureSkipTLSVerify: {type: boolean}
                    imageSign:
                      type: object
                      description: "For Secure Boot."
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        keySecret:
                          type: object
                          properties: {name: {type: string}}
                          x-kubernetes-preserve-unknown-fields: true
                        certSecret:
                          type: object
                          properties: {name: {type: string}}
                          x-kubernetes-preserve-unknown-fields: true
                    imageBuild:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        baseImageRegistry: {type: string}
                        sourceImageRepo: {type: string}
                        packageRepoURL: {type: string}
                        gpgKeyURL: {type: string}
                        baseImageRegistryTLS:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            insecure: {type: boolean}
                            insecureSkipTLSVerify: {type: boolean}
                    kernelModuleConfig:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        loadArgs: {type: array, items: {type: string}}
                        unloadArgs: {type: array, items: {type: string}}
                        parameters: {type: array, items: {type: string}}
                    tolerations:
                      type: array
                      items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    upgradePolicy:
                      type: object
                      description: "Without one, a node is upgraded only when its label asks for it."
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        enable: {type: boolean, description: "The default is true. If it is false, a node is upgraded only when its label asks for it."}
                        maxParallelUpgrades:
                          type: integer
                          description: "Default 1; 0 is no limit."
                          minimum: 0
                        maxUnavailableNodes: {x-kubernetes-int-or-string: true, description: "Default 25%."}
                        rebootRequired: {type: boolean, description: "Default true."}
                        nodeDrainPolicy:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            force: {type: boolean, description: "Also evict pods that have no controller."}
                            timeoutSeconds:
                              type: integer
                              description: "Default 300; 0 is no limit."
                              minimum: 0
                            gracePeriodSeconds:
                              type: integer
                              description: "Default -1. Any negative number stands for the pod's own."
                            ignoreDaemonSets: {type: boolean, description: "Default true."}
                            ignoreNamespaces: {type: array, items: {type: string}}
                        podDeletionPolicy:
                          type: object
                          description: "Used without a nodeDrainPolicy. Disruption budgets still hold."
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            force: {type: boolean, description: "Also evict pods that have no controller."}
                            timeoutSeconds:
                              type: integer
                              description: "Default 300; 0 is no limit."
                              minimum: 0
                            gracePeriodSeconds:
                              type: integer
                              description: "Default -1. Any negative number stands for the pod's own."
                devicePlugin:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    enableDevicePlugin: {type: boolean, description: "Default true, unless draDriver is on."}
                    enableNodeLabeller: {type: boolean, description: "Default true."}
                    devicePluginArguments:
                      type: object
                      description: "resource_naming_strategy, pulse, exclude, replicas, cdi, name-per-model, require-clean."
                      additionalProperties: {type: string}
                    devicePluginTolerations:
                      type: array
                      items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    nodeLabellerTolerations:
                      type: array
                      items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    kubeletSocketPath: {type: string, description: "The directory of kubelet's plugin socket."}
                    hostNetwork: {type: boolean}
                    upgradePolicy:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        upgradeStrategy: {type: string, enum: [RollingUpdate, OnDelete]}
                        maxUnavailable: {type: integer, minimum: 0}
                draDriver:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    enable: {type: boolean, description: "Offer the GPUs by DRA, and not as amd.com/gpu."}
                    tolerations:
                      type: array
                      items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                metricsExporter:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    enable: {type: boolean, description: "Default false."}
                    port: {type: integer, description: "Default 5000.", minimum: 1, maximum: 65535}
                    serviceType: {type: string, enum: [ClusterIP, NodePort]}
                    nodePort: {type: integer}
                    podResourceAPISocketPath: {type: string}
                    hostNetwork: {type: boolean}
                    resource: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    podAnnotations: {type: object, additionalProperties: {type: string}}
                    serviceAnnotations: {type: object, additionalProperties: {type: string}}
                    tolerations:
                      type: array
                      items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                    prometheus:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        serviceMonitor:
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                          properties:
                            enable: {type: boolean}
                            interval: {type: string}
                            labels: {type: object, additionalProperties: {type: string}}
                            honorLabels: {type: boolean}
                            honorTimestamps: {type: boolean}
                            relabelings:
                              type: array
                              items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                            metricRelabelings:
                              type: array
                              items: {type: object, x-kubernetes-preserve-unknown-fields: true}
                configManager:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    enable: {type: boolean, description: "Partition the GPUs as each node's label dcm.amd.com/gpu-config-profile says."}
                    config: {x-kubernetes-preserve-unknown-fields: true, description: "The name of the ConfigMap of profiles."}
                testRunner:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    enable: {type: boolean, description: "Run prove after an upgrade, on request, and on a GPU that turns unhealthy."}
                commonConfig:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    imageRegistrySecrets:
                      type: array
                      items: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              description: The counts driver, devicePlugin and metricsExporter; observedGeneration; conditions.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                nodeModuleStatus:
                  type: object
                  description: By node, the state of its driver and what it waits for.
                  x-kubernetes-map-type: atomic
                  x-kubernetes-preserve-unknown-fields: true
