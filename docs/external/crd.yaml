apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: databaseusers.db.example.com
spec:
  group: db.example.com
  scope: Namespaced
  names: {kind: DatabaseUser, plural: databaseusers}
  versions:
    - name: v1alpha1
      served: true
      storage: false
      deprecated: true
      subresources: {status: {}}
      schema: &schema
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [adminSecret, database]
              properties:
                adminSecret:
                  type: string
                  minLength: 1
                  maxLength: 253
                  x-kubernetes-validations:
                    - {rule: self == oldSelf, message: "cannot change, since the user would stay on the old server"}
                database: {type: string, minLength: 1}
                rotation: {type: string, maxLength: 63}
            status:
              type: object
              default: {observedGeneration: -1}
              properties:
                observedGeneration: {type: integer}
                conditions:
                  type: array
                  items: {type: object, x-kubernetes-preserve-unknown-fields: true}
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema: *schema
