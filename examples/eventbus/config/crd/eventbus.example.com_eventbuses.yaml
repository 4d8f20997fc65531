---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: eventbuses.eventbus.example.com
spec:
  group: eventbus.example.com
  names:
    kind: EventBus
    listKind: EventBusList
    plural: eventbuses
    singular: eventbus
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.url
      name: URL
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Paused")].status
      name: Paused
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: EventBus is a NATS service for the Subscribers in its namespace.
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
            description: EventBusSpec says where a bus runs.
            properties:
              external:
                description: External points to a NATS server that someone else runs.
                properties:
                  url:
                    description: URL is a nats, tls, ws or wss URL without credentials.
                    maxLength: 2048
                    type: string
                required:
                - url
                type: object
              native:
                description: Native has the operator run NATS in the namespace of
                  the bus.
                properties:
                  replicas:
                    default: 1
                    description: Replicas is the number of servers.
                    format: int32
                    maximum: 9
                    minimum: 1
                    type: integer
                  storage:
                    description: Storage turns JetStream on, and gives each server
                      a volume for its streams.
                    properties:
                      size:
                        anyOf:
                        - type: integer
                        - type: string
                        description: Size can be raised, if the class allows volume
                          expansion. That restarts no server.
                        pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                        x-kubernetes-int-or-string: true
                        x-kubernetes-validations:
                        - message: must be a positive quantity, such as 10Gi
                          rule: quantity(string(self)).isGreaterThan(quantity('0'))
                      storageClassName:
                        description: StorageClassName is the cluster's default class
                          unless it is set.
                        maxLength: 253
                        type: string
                    required:
                    - size
                    type: object
                    x-kubernetes-validations:
                    - message: storageClassName cannot change, since the volumes would
                        keep their class
                      rule: has(self.storageClassName) == has(oldSelf.storageClassName)
                        && (!has(self.storageClassName) || self.storageClassName ==
                        oldSelf.storageClassName)
                type: object
              paused:
                description: Paused stops the operator from changing the bus. It does
                  not stop a deletion.
                type: boolean
              syncPeriod:
                default: 10m
                description: SyncPeriod is the time between routine passes, and the
                  longest wait after a failure.
                type: string
                x-kubernetes-validations:
                - message: must be a duration of at least 1s, such as 5m
                  rule: duration(self) >= duration('1s')
            type: object
            x-kubernetes-validations:
            - message: set exactly one of native and external
              rule: has(self.native) != has(self.external)
          status:
            default:
              observedGeneration: -1
            description: EventBusStatus says how to connect to a bus, and whether
              that will work.
            properties:
              authSecret:
                description: AuthSecret names the Secret that holds the token of a
                  native bus, under "token".
                type: string
              conditions:
                description: |-
                  Conditions are Configured, Deployed, and Ready, which sums them up; and
                  Reconciling, Stalled and Paused while they are true.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                default: -1
                description: ObservedGeneration is the last generation that was handled
                  in full.
                format: int64
                type: integer
              url:
                description: URL is where clients connect.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
