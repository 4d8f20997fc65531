---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: subscribers.eventbus.example.com
spec:
  group: eventbus.example.com
  names:
    kind: Subscriber
    listKind: SubscriberList
    plural: subscribers
    singular: subscriber
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.eventBus
      name: EventBus
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Subscriber declares that something uses an EventBus, whose deletion
          then waits.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: SubscriberSpec names the bus in use.
            properties:
              eventBus:
                description: EventBus is the name of a bus in the same namespace.
                maxLength: 253
                minLength: 1
                type: string
            required:
            - eventBus
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources: {}
