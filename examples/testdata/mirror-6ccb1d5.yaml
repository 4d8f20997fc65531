# What the release 6ccb1d5 stored on kube-apiserver 1.34, as kubectl get shows it.
---
apiVersion: v1
data:
  k: b25l
  leaving: c29vbg==
kind: Secret
metadata:
  creationTimestamp: "2026-12-29T23:38:56Z"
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
    time: "2026-12-29T23:38:56Z"
  name: token
  namespace: home
  resourceVersion: "213"
  uid: 6ba9b062-cdb0-4618-8bb1-c3e2139c5f91
type: Opaque
---
apiVersion: mirror.example.com/v1alpha1
kind: Mirror
metadata:
  creationTimestamp: "2026-12-29T23:38:58Z"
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
    time: "2026-12-29T23:38:58Z"
  - apiVersion: mirror.example.com/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"mirror.example.com/cleanup": {}
    manager: mirror
    operation: Update
    time: "2026-12-29T23:38:58Z"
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
    time: "2026-12-29T23:38:58Z"
  name: m
  namespace: home
  resourceVersion: "229"
  uid: 1e52edc5-0f8d-4d9a-8042-916ecbfdfa67
spec:
  namespaces:
  - a
  - b
  secretName: token
status:
  conditions:
  - lastTransitionTime: "2026-12-29T23:38:58Z"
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
  annotations:
    mirror.example.com/fingerprint: 1c6e703844902e19d972c8d3b17c26e1
    mirror.example.com/owner: Mirror.mirror.example.com/home/m
  creationTimestamp: "2026-12-29T23:38:58Z"
  labels:
    mirror.example.com/owner: 1e52edc5-0f8d-4d9a-8042-916ecbfdfa67
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:k: {}
        f:leaving: {}
      f:metadata:
        f:annotations:
          f:mirror.example.com/fingerprint: {}
          f:mirror.example.com/owner: {}
        f:labels:
          f:mirror.example.com/owner: {}
      f:type: {}
    manager: mirror
    operation: Apply
    time: "2026-12-29T23:38:58Z"
  name: token
  namespace: a
  resourceVersion: "225"
  uid: 33bffa1a-5777-47fa-a679-6d6e2780e3d6
type: Opaque
---
apiVersion: v1
data:
  k: b25l
  leaving: c29vbg==
kind: Secret
metadata:
  annotations:
    mirror.example.com/fingerprint: eba554571ee5347f30a088ec87b3a4d0
    mirror.example.com/owner: Mirror.mirror.example.com/home/m
  creationTimestamp: "2026-12-29T23:38:58Z"
  labels:
    mirror.example.com/owner: 1e52edc5-0f8d-4d9a-8042-916ecbfdfa67
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:k: {}
        f:leaving: {}
      f:metadata:
        f:annotations:
          f:mirror.example.com/fingerprint: {}
          f:mirror.example.com/owner: {}
        f:labels:
          f:mirror.example.com/owner: {}
      f:type: {}
    manager: mirror
    operation: Apply
    time: "2026-12-29T23:38:58Z"
  name: token
  namespace: b
  resourceVersion: "227"
  uid: 9a5a2d96-8871-4399-bcae-9542bcecdf78
type: Opaque
