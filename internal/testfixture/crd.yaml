apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.test.example.com}
spec:
  group: test.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties: {size: {type: integer}, secret: {type: string}, foreign: {type: string}}
          status:
            type: object
            properties:
              observedGeneration: {type: integer}
              id: {type: string}
              phase: {type: string, enum: [Up, Down]}
              count: {type: integer}
              lastRun: {type: string, format: date-time}
              foreign: {type: string}
              notes: {type: object, additionalProperties: {type: string, maxLength: 10}}
              endpoint:
                type: object
                properties: {host: {type: string}, port: {type: integer, maximum: 65535}, foreign: {type: string}}
              backup:
                type: object
                required: [host]
                properties: {host: {type: string}, port: {type: integer}, foreign: {type: string}}
              parents: # has no keys
                type: array
                items: {type: object, properties: {name: {type: string}, port: {type: integer, maximum: 65535}, foreign: {type: string}}}
              ports:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [name]
                items: {type: object, required: [name], properties: {name: {type: string}, port: {type: integer, maximum: 65535}, foreign: {type: string}}}
              conditions:
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys: [type]
                items:
                  type: object
                  required: [type, status, reason, message, lastTransitionTime]
                  properties:
                    type: {type: string, maxLength: 20}
                    status: {type: string, enum: ["True", "False", Unknown]}
                    reason: {type: string, maxLength: 1024, pattern: "^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$"}
                    message: {type: string, maxLength: 32768}
                    observedGeneration: {type: integer}
                    lastTransitionTime: {type: string, format: date-time}
                    severity: {type: string}
---
# Cluster-scoped.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: globals.test.example.com}
spec:
  group: test.example.com
  scope: Cluster
  names: {kind: Global, plural: globals}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
---
# No status subresource.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: plains.test.example.com}
spec:
  group: test.example.com
  scope: Namespaced
  names: {kind: Plain, plural: plains}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
