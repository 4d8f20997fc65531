# What the release 6ccb1d5 stored on kube-apiserver 1.34, as kubectl get shows it.
---
apiVersion: v1
data:
  token: b25l
kind: Secret
metadata:
  creationTimestamp: "2026-12-29T23:38:58Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:token: {}
      f:type: {}
    manager: kubectl-create
    operation: Update
    time: "2026-12-29T23:38:58Z"
  name: import-token
  namespace: east
  resourceVersion: "224"
  uid: 769da8b1-5ba3-4144-b0dc-532dc2dbd166
type: Opaque
---
apiVersion: v1
data:
  ca.crt: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJkVENDQVJ1Z0F3SUJBZ0lVWURVMGJJdFYzVkFPQXl0Tm9sRm5RU3ZXeFJZd0NnWUlLb1pJemowRUF3SXcKRHpFTk1Bc0dBMVVFQXd3RVpXRnpkREFnRncweU5qRXlNamt5TXpJNU1USmFHQTh5TVRJMk1USXdOVEl6TWpreApNbG93RHpFTk1Bc0dBMVVFQXd3RVpXRnpkREJaTUJNR0J5cUdTTTQ5QWdFR0NDcUdTTTQ5QXdFSEEwSUFCSUhUCnhFeER6bk1tR0VHeWdTSFdETzdGYjIrUjFHblVDRmhEbDhzR2FKU3FPdlpqemZNYklXQnRjK3FaMXRZYjh6ZkcKdDdtTllSTnF6cWx0NGtzSVFGbWpVekJSTUIwR0ExVWREZ1FXQkJTT3oyN1RVU0RnNWZlSmRHbVNUT2MyVHVObApwakFmQmdOVkhTTUVHREFXZ0JTT3oyN1RVU0RnNWZlSmRHbVNUT2MyVHVObHBqQVBCZ05WSFJNQkFmOEVCVEFECkFRSC9NQW9HQ0NxR1NNNDlCQU1DQTBnQU1FVUNJSDMyaS9NRWFMb09lblN5Q09FM2RVdldzeUlhdUNiakJkcWsKQjZuV1kzMmxBaUVBbFBmMGF2NTdUWkJ3Z3h3ZXpFK0M3WFllM0p6cFhjL2dtVk5kcjBnb29wVT0KLS0tLS1FTkQgQ0VSVElGSUNBVEUtLS0tLQo=
kind: Secret
metadata:
  creationTimestamp: "2026-12-29T23:38:58Z"
  labels:
    clusterimport.example.com/ca: "true"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:ca.crt: {}
      f:metadata:
        f:labels:
          .: {}
          f:clusterimport.example.com/ca: {}
      f:type: {}
    manager: kubectl-create
    operation: Update
    time: "2026-12-29T23:38:58Z"
  name: ca
  namespace: east
  resourceVersion: "226"
  uid: 2266926e-d20e-4600-aa37-253130c60d1f
type: Opaque
---
apiVersion: clusterimport.example.com/v1alpha1
kind: ManagedCluster
metadata:
  creationTimestamp: "2026-12-29T23:38:58Z"
  finalizers:
  - clusterimport.example.com/connection
  generation: 1
  managedFields:
  - apiVersion: clusterimport.example.com/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        .: {}
        f:server: {}
    manager: kubectl-create
    operation: Update
    time: "2026-12-29T23:38:58Z"
  - apiVersion: clusterimport.example.com/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"clusterimport.example.com/connection": {}
    manager: clusterimport
    operation: Update
    time: "2026-12-29T23:38:59Z"
  - apiVersion: clusterimport.example.com/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:conditions:
          .: {}
          k:{"type":"CAValid"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:observedGeneration: {}
            f:reason: {}
            f:status: {}
            f:type: {}
          k:{"type":"Published"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:observedGeneration: {}
            f:reason: {}
            f:status: {}
            f:type: {}
          k:{"type":"Ready"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:observedGeneration: {}
            f:reason: {}
            f:status: {}
            f:type: {}
          k:{"type":"TokenValid"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:observedGeneration: {}
            f:reason: {}
            f:status: {}
            f:type: {}
        f:observedGeneration: {}
    manager: clusterimport
    operation: Update
    subresource: status
    time: "2026-12-29T23:38:59Z"
  name: east
  resourceVersion: "236"
  uid: 9e6626eb-5158-4786-b645-57519809b613
spec:
  server: https://east.example.com
status:
  conditions:
  - lastTransitionTime: "2026-12-29T23:38:59Z"
    message: Secret east/import-token holds a token.
    observedGeneration: 1
    reason: Valid
    status: "True"
    type: TokenValid
  - lastTransitionTime: "2026-12-29T23:38:59Z"
    message: A CA certificate is current.
    observedGeneration: 1
    reason: Valid
    status: "True"
    type: CAValid
  - lastTransitionTime: "2026-12-29T23:38:59Z"
    message: See ConfigMap east/clusterimport-connection.
    observedGeneration: 1
    reason: Published
    status: "True"
    type: Published
  - lastTransitionTime: "2026-12-29T23:38:59Z"
    message: ""
    observedGeneration: 1
    reason: Succeeded
    status: "True"
    type: Ready
  observedGeneration: 1
---
apiVersion: v1
data:
  ca.crt: |
    -----BEGIN CERTIFICATE-----
    MIIBdTCCARugAwIBAgIUYDU0bItV3VAOAytNolFnQSvWxRYwCgYIKoZIzj0EAwIw
    DzENMAsGA1UEAwwEZWFzdDAgFw0yNjEyMjkyMzI5MTJaGA8yMTI2MTIwNTIzMjkx
    MlowDzENMAsGA1UEAwwEZWFzdDBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABIHT
    xExDznMmGEGygSHWDO7Fb2+R1GnUCFhDl8sGaJSqOvZjzfMbIWBtc+qZ1tYb8zfG
    t7mNYRNqzqlt4ksIQFmjUzBRMB0GA1UdDgQWBBSOz27TUSDg5feJdGmSTOc2TuNl
    pjAfBgNVHSMEGDAWgBSOz27TUSDg5feJdGmSTOc2TuNlpjAPBgNVHRMBAf8EBTAD
    AQH/MAoGCCqGSM49BAMCA0gAMEUCIH32i/MEaLoOenSyCOE3dUvWsyIauCbjBdqk
    B6nWY32lAiEAlPf0av57TZBwgxwezE+C7XYe3JzpXc/gmVNdr0goopU=
    -----END CERTIFICATE-----
  server: https://east.example.com
kind: ConfigMap
metadata:
  creationTimestamp: "2026-12-29T23:38:59Z"
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:ca.crt: {}
        f:server: {}
    manager: clusterimport
    operation: Apply
    time: "2026-12-29T23:38:59Z"
  name: clusterimport-connection
  namespace: east
  resourceVersion: "234"
  uid: 8a0dcc5f-d496-43e8-9472-e5c775a1de4f
