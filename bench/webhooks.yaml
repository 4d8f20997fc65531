apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: things}
webhooks:
- name: default.bench.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: system, name: webhooks, path: /default}}
  rules: [{operations: [CREATE, UPDATE], apiGroups: [bench.example.com], apiVersions: [v1], resources: [things]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: things}
webhooks:
- name: validate.bench.example.com
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: system, name: webhooks, path: /validate}}
  rules: [{operations: [CREATE, UPDATE], apiGroups: [bench.example.com], apiVersions: [v1], resources: [things]}]
