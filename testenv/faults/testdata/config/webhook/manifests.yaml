apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: widgets
webhooks:
- name: mwidget.faults.example.com
  admissionReviewVersions: [v1]
  clientConfig:
    service: {name: webhook-service, namespace: system, path: /mutate-faults-example-com-v1-widget}
  failurePolicy: Fail
  sideEffects: None
  rules:
  - apiGroups: [faults.example.com]
    apiVersions: [v1]
    operations: [CREATE, UPDATE]
    resources: [widgets]
