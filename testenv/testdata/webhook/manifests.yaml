---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: mutating-webhook-configuration
webhooks:
- name: mtimer.example.com
  admissionReviewVersions: [v1]
  clientConfig:
    service: {name: webhook-service, namespace: system, path: /mutate-example-com-v2-timer}
  failurePolicy: Fail
  sideEffects: None
  rules:
  - apiGroups: [example.com]
    apiVersions: [v2]
    operations: [CREATE, UPDATE]
    resources: [timers]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: validating-webhook-configuration
webhooks:
- name: vtimer.example.com
  admissionReviewVersions: [v1]
  clientConfig:
    service: {name: webhook-service, namespace: system, path: /validate-example-com-v2-timer}
  failurePolicy: Fail
  sideEffects: None
  rules:
  - apiGroups: [example.com]
    apiVersions: [v2]
    operations: [CREATE, UPDATE]
    resources: [timers]
