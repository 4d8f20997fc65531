apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: folders.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Folder, plural: folders}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Path, type: string, jsonPath: .status.path}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status:
              type: object
              default: {observedGeneration: -1}
              properties:
                observedGeneration: {type: integer}
                path: {type: string}
                conditions:
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
