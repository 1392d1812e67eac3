apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: deviceconfigs.amd.io
spec:
  group: amd.io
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
                  description: "Default feature.node.kubernetes.io/pci-1002.present=true."
                  additionalProperties: {type: string}
                useInTreeDrivers: {type: boolean, description: "Use the driver that the nodes have."}
                driversImage:
                  type: string
                  description: "With a tag. Default: in OpenShift's internal registry."
                driversVersion: {type: string, description: "Changing it starts a staged upgrade."}
                imageRepoSecret:
                  type: object
                  properties: {name: {type: string}}
                  x-kubernetes-preserve-unknown-fields: true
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
