apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: ruleds.test.example.com}
spec:
  group: test.example.com
  scope: Namespaced
  names: {kind: Ruled, plural: ruleds}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            x-kubernetes-validations:
            - {rule: self.size < 5, message: "too large: the size must be below 5"}
            - {rule: self.size != oldSelf.size + 1, message: the size cannot be changed while a backup runs}
            properties:
              size: {type: integer}
              zone: {type: string, x-kubernetes-validations: [{rule: self == oldSelf}]}
              disk: {type: object, properties: {type: {type: string}}, x-kubernetes-validations: [{rule: self == oldSelf}]}
