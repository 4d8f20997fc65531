apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: widgets.example.com
  labels:
    app.kubernetes.io/part-of: widget-operator
spec:
  group: example.com
  names:
    kind: Widget
    plural: widgets
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: |
            A widget für 🙂 people. Its greeting may use {{ .Values.name }}.
            ---
            That line is not a document marker.
          properties:
            spec:
              type: object
              properties:
                size:
                  type: integer
                  default: 1
                  maximum: 100
