# What the release d2e754b stored on kube-apiserver 1.34, as kubectl get shows it.
---
apiVersion: v1
data:
  k: b25l
  leaving: c29vbg==
kind: Secret
metadata:
  creationTimestamp: "2026-12-26T08:53:41Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:k: {}
        f:leaving: {}
      f:type: {}
    manager: kubectl-create
    operation: Update
    time: "2026-12-26T08:53:41Z"
  name: token
  namespace: home
  resourceVersion: "216"
  uid: 5984bb9d-ea02-4ad8-aade-71b46c7f5b72
type: Opaque
---
apiVersion: mirror.example.com/v1alpha1
kind: Mirror
metadata:
  creationTimestamp: "2026-12-26T08:53:41Z"
  finalizers:
  - mirror.example.com/cleanup
  generation: 1
  managedFields:
  - apiVersion: mirror.example.com/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        .: {}
        f:namespaces:
          .: {}
          v:"a": {}
          v:"b": {}
        f:secretName: {}
    manager: kubectl-create
    operation: Update
    time: "2026-12-26T08:53:41Z"
  - apiVersion: mirror.example.com/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"mirror.example.com/cleanup": {}
    manager: mirror
    operation: Update
    time: "2026-12-26T08:53:41Z"
  - apiVersion: mirror.example.com/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:conditions:
          .: {}
          k:{"type":"Ready"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:observedGeneration: {}
            f:reason: {}
            f:status: {}
            f:type: {}
        f:namespaces: {}
        f:observedGeneration: {}
    manager: mirror
    operation: Update
    subresource: status
    time: "2026-12-26T08:53:41Z"
  name: m
  namespace: home
  resourceVersion: "227"
  uid: 211f82eb-c0a9-45fa-92a9-eb381a0cee3b
spec:
  namespaces:
  - a
  - b
  secretName: token
status:
  conditions:
  - lastTransitionTime: "2026-12-26T08:53:41Z"
    message: copies are current in 2 of 2 namespaces
    observedGeneration: 1
    reason: Copied
    status: "True"
    type: Ready
  namespaces:
  - a
  - b
  observedGeneration: 1
---
apiVersion: v1
data:
  k: b25l
  leaving: c29vbg==
kind: Secret
metadata:
  creationTimestamp: "2026-12-26T08:53:41Z"
  labels:
    mirror.example.com/owner: 211f82eb-c0a9-45fa-92a9-eb381a0cee3b
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:k: {}
        f:leaving: {}
      f:metadata:
        f:labels:
          .: {}
          f:mirror.example.com/owner: {}
      f:type: {}
    manager: mirror
    operation: Update
    time: "2026-12-26T08:53:41Z"
  name: token
  namespace: a
  resourceVersion: "222"
  uid: 137d3cb2-4d53-40b9-8631-a444d4cc20e5
type: Opaque
---
apiVersion: v1
data:
  k: b25l
  leaving: c29vbg==
kind: Secret
metadata:
  creationTimestamp: "2026-12-26T08:53:41Z"
  labels:
    mirror.example.com/owner: 211f82eb-c0a9-45fa-92a9-eb381a0cee3b
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:k: {}
        f:leaving: {}
      f:metadata:
        f:labels:
          .: {}
          f:mirror.example.com/owner: {}
      f:type: {}
    manager: mirror
    operation: Update
    time: "2026-12-26T08:53:41Z"
  name: token
  namespace: b
  resourceVersion: "224"
  uid: 22c26a93-cea9-4c6c-9cc0-6e16e236d0b3
type: Opaque
