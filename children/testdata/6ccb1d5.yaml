# The children that release 6ccb1d5 wrote on kube-apiserver 1.34.3, and their owner.
---
apiVersion: test.example.com/v1
kind: Widget
metadata:
  creationTimestamp: "2026-12-29T23:45:06Z"
  finalizers:
  - example.com/clean-up
  generation: 1
  managedFields:
  - apiVersion: test.example.com/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"example.com/clean-up": {}
      f:spec:
        .: {}
        f:size: {}
    manager: other
    operation: Update
    time: "2026-12-29T23:45:06Z"
  name: shop
  namespace: shop
  resourceVersion: "218"
  uid: 2a02b780-6f7a-45d9-b291-08e301607d4e
spec:
  size: 1
status:
  endpoint: {}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  annotations:
    shop.example.com/fingerprint: 3aa97b2457062f0597e8764193903875
    shop.example.com/owner: Widget.test.example.com/shop/shop
  creationTimestamp: "2026-12-29T23:45:07Z"
  generation: 1
  labels:
    shop.example.com/owner: 2a02b780-6f7a-45d9-b291-08e301607d4e
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:shop.example.com/fingerprint: {}
          f:shop.example.com/owner: {}
        f:labels:
          f:shop.example.com/owner: {}
        f:ownerReferences:
          k:{"uid":"2a02b780-6f7a-45d9-b291-08e301607d4e"}: {}
      f:spec:
        f:replicas: {}
        f:selector: {}
        f:template:
          f:metadata:
            f:annotations:
              f:password: {}
              f:pin: {}
              f:settings: {}
              f:theirs: {}
            f:labels:
              f:app: {}
          f:spec:
            f:containers:
              k:{"name":"main"}:
                .: {}
                f:args: {}
                f:env:
                  k:{"name":"MODE"}:
                    .: {}
                    f:name: {}
                    f:value: {}
                f:image: {}
                f:name: {}
                f:ports:
                  k:{"containerPort":80,"protocol":"TCP"}:
                    .: {}
                    f:containerPort: {}
                f:readinessProbe:
                  f:httpGet:
                    f:port: {}
                f:resources:
                  f:limits:
                    f:cpu: {}
    manager: shop
    operation: Apply
    time: "2026-12-29T23:45:07Z"
  name: a
  namespace: shop
  ownerReferences:
  - apiVersion: test.example.com/v1
    blockOwnerDeletion: false
    controller: true
    kind: Widget
    name: shop
    uid: 2a02b780-6f7a-45d9-b291-08e301607d4e
  resourceVersion: "229"
  uid: e1ea51e9-7a13-44c3-8e3d-4fad86e774f0
spec:
  progressDeadlineSeconds: 600
  replicas: 2
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      app: a
  strategy:
    rollingUpdate:
      maxSurge: 25%
      maxUnavailable: 25%
    type: RollingUpdate
  template:
    metadata:
      annotations:
        password: 8512ba18-4cdf-4e1f-b17d-8f26e5d56d15
        pin: 87deea7deb46b3a65cada963d7fcd386
        settings: 91f83553553bc6b3aeb6065087b8711d
        theirs: 860b85daf82dfb684af2f82da0635d30
      labels:
        app: a
    spec:
      containers:
      - args:
        - serve
        env:
        - name: MODE
          value: fast
        image: shop:1
        imagePullPolicy: IfNotPresent
        name: main
        ports:
        - containerPort: 80
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /
            port: 80
            scheme: HTTP
          periodSeconds: 10
          successThreshold: 1
          timeoutSeconds: 1
        resources:
          limits:
            cpu: 500m
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
status: {}
---
apiVersion: v1
data:
  k: v
kind: ConfigMap
metadata:
  annotations:
    shop.example.com/fingerprint: 31c4a8ced051cc0c5cd9a2a4aed4224e
    shop.example.com/owner: Widget.test.example.com/shop/shop
  creationTimestamp: "2026-12-29T23:45:06Z"
  labels:
    shop.example.com/owner: 2a02b780-6f7a-45d9-b291-08e301607d4e
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:k: {}
      f:metadata:
        f:annotations:
          f:shop.example.com/fingerprint: {}
          f:shop.example.com/owner: {}
        f:labels:
          f:shop.example.com/owner: {}
        f:ownerReferences:
          k:{"uid":"2a02b780-6f7a-45d9-b291-08e301607d4e"}: {}
    manager: shop
    operation: Apply
    time: "2026-12-29T23:45:06Z"
  name: settings
  namespace: shop
  ownerReferences:
  - apiVersion: test.example.com/v1
    blockOwnerDeletion: false
    controller: true
    kind: Widget
    name: shop
    uid: 2a02b780-6f7a-45d9-b291-08e301607d4e
  resourceVersion: "220"
  uid: 4c1c3049-d572-4dcb-8ae2-d3f7d4793142
---
apiVersion: v1
data:
  password: NVVYUUdURTZDWElLQTRIWFhLR0ZLWlZZT1g=
kind: Secret
metadata:
  annotations:
    shop.example.com/fingerprint: b2a0d908c04dcb97d72ebd52e0bf79be
    shop.example.com/owner: Widget.test.example.com/shop/shop
  creationTimestamp: "2026-12-29T23:45:06Z"
  labels:
    shop.example.com/owner: 2a02b780-6f7a-45d9-b291-08e301607d4e
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:password: {}
      f:metadata:
        f:annotations:
          f:shop.example.com/fingerprint: {}
          f:shop.example.com/owner: {}
        f:labels:
          f:shop.example.com/owner: {}
        f:ownerReferences:
          k:{"uid":"2a02b780-6f7a-45d9-b291-08e301607d4e"}: {}
    manager: shop
    operation: Apply
    time: "2026-12-29T23:45:06Z"
  name: password
  namespace: shop
  ownerReferences:
  - apiVersion: test.example.com/v1
    blockOwnerDeletion: false
    controller: true
    kind: Widget
    name: shop
    uid: 2a02b780-6f7a-45d9-b291-08e301607d4e
  resourceVersion: "221"
  uid: 8512ba18-4cdf-4e1f-b17d-8f26e5d56d15
type: Opaque
---
apiVersion: v1
data:
  pin: MTIzNA==
kind: Secret
metadata:
  annotations:
    shop.example.com/fingerprint: f3c8e1c348531999df7b223b5c20b94e
    shop.example.com/owner: Widget.test.example.com/shop/shop
  creationTimestamp: "2026-12-29T23:45:06Z"
  labels:
    shop.example.com/owner: 2a02b780-6f7a-45d9-b291-08e301607d4e
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:pin: {}
      f:metadata:
        f:annotations:
          f:shop.example.com/fingerprint: {}
          f:shop.example.com/owner: {}
        f:labels:
          f:shop.example.com/owner: {}
        f:ownerReferences:
          k:{"uid":"2a02b780-6f7a-45d9-b291-08e301607d4e"}: {}
    manager: shop
    operation: Apply
    time: "2026-12-29T23:45:06Z"
  name: pin
  namespace: shop
  ownerReferences:
  - apiVersion: test.example.com/v1
    blockOwnerDeletion: false
    controller: true
    kind: Widget
    name: shop
    uid: 2a02b780-6f7a-45d9-b291-08e301607d4e
  resourceVersion: "222"
  uid: b1a1682e-2c80-41ea-8724-f102b727906e
type: Opaque
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations:
    shop.example.com/fingerprint: 5df8573127f50cfb89610285f6e74624
    shop.example.com/owner: Widget.test.example.com/shop/shop
  creationTimestamp: "2026-12-29T23:45:06Z"
  generation: 1
  labels:
    shop.example.com/owner: 2a02b780-6f7a-45d9-b291-08e301607d4e
  managedFields:
  - apiVersion: batch/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:shop.example.com/fingerprint: {}
          f:shop.example.com/owner: {}
        f:labels:
          f:shop.example.com/owner: {}
        f:ownerReferences:
          k:{"uid":"2a02b780-6f7a-45d9-b291-08e301607d4e"}: {}
      f:spec:
        f:template:
          f:spec:
            f:containers:
              k:{"name":"main"}:
                .: {}
                f:image: {}
                f:name: {}
            f:restartPolicy: {}
    manager: shop
    operation: Apply
    time: "2026-12-29T23:45:06Z"
  - apiVersion: batch/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:completionTime: {}
        f:conditions: {}
        f:startTime: {}
        f:succeeded: {}
    manager: kube-controller-manager
    operation: Update
    subresource: status
    time: "2026-12-29T23:45:06Z"
  name: a
  namespace: shop
  ownerReferences:
  - apiVersion: test.example.com/v1
    blockOwnerDeletion: false
    controller: true
    kind: Widget
    name: shop
    uid: 2a02b780-6f7a-45d9-b291-08e301607d4e
  resourceVersion: "224"
  uid: c3d5f9cc-e2d9-4300-80f6-fdc71aacf712
spec:
  backoffLimit: 6
  completionMode: NonIndexed
  completions: 1
  manualSelector: false
  parallelism: 1
  podReplacementPolicy: TerminatingOrFailed
  selector:
    matchLabels:
      batch.kubernetes.io/controller-uid: c3d5f9cc-e2d9-4300-80f6-fdc71aacf712
  suspend: false
  template:
    metadata:
      labels:
        batch.kubernetes.io/controller-uid: c3d5f9cc-e2d9-4300-80f6-fdc71aacf712
        batch.kubernetes.io/job-name: a
        controller-uid: c3d5f9cc-e2d9-4300-80f6-fdc71aacf712
        job-name: a
    spec:
      containers:
      - image: shop:1
        imagePullPolicy: IfNotPresent
        name: main
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Never
      schedulerName: default-scheduler
      securityContext: {}
      terminationGracePeriodSeconds: 30
status:
  completionTime: "2026-12-29T23:45:06Z"
  conditions:
  - lastProbeTime: "2026-12-29T23:45:06Z"
    lastTransitionTime: "2026-12-29T23:45:06Z"
    reason: CompletionsReached
    status: "True"
    type: SuccessCriteriaMet
  - lastProbeTime: "2026-12-29T23:45:06Z"
    lastTransitionTime: "2026-12-29T23:45:06Z"
    reason: CompletionsReached
    status: "True"
    type: Complete
  startTime: "2026-12-29T23:45:06Z"
  succeeded: 1
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  annotations:
    shop.example.com/fingerprint: d866575f632f1adb2ac111aef3c853b4
    shop.example.com/owner: Widget.test.example.com/shop/shop
    shop.example.com/prune: never
  creationTimestamp: "2026-12-29T23:45:06Z"
  finalizers:
  - kubernetes.io/pvc-protection
  labels:
    shop.example.com/owner: 2a02b780-6f7a-45d9-b291-08e301607d4e
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:shop.example.com/fingerprint: {}
          f:shop.example.com/owner: {}
          f:shop.example.com/prune: {}
        f:labels:
          f:shop.example.com/owner: {}
      f:spec:
        f:accessModes: {}
        f:resources:
          f:requests:
            f:storage: {}
    manager: shop
    operation: Apply
    time: "2026-12-29T23:45:06Z"
  name: data
  namespace: shop
  resourceVersion: "225"
  uid: 9f515453-9ac5-4ea2-8451-dedb47cba204
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 1Gi
  volumeMode: Filesystem
status:
  phase: Pending
---
apiVersion: v1
data:
  k: v
kind: ConfigMap
metadata:
  annotations:
    shop.example.com/fingerprint: c3a09b95c9e4333e0069c543522feb14
    shop.example.com/owner: Widget.test.example.com/shop/shop
  creationTimestamp: "2026-12-29T23:45:06Z"
  labels:
    shop.example.com/owner: 2a02b780-6f7a-45d9-b291-08e301607d4e
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:k: {}
      f:metadata:
        f:annotations:
          f:shop.example.com/fingerprint: {}
          f:shop.example.com/owner: {}
        f:labels:
          f:shop.example.com/owner: {}
    manager: shop
    operation: Apply
    time: "2026-12-29T23:45:06Z"
  name: far
  namespace: far
  resourceVersion: "226"
  uid: 5c50892e-9c90-45f8-a825-42b4ca56fba0
---
apiVersion: v1
data:
  pin: NDMyMQ==
kind: Secret
metadata:
  annotations:
    shop.example.com/fingerprint: b2a0d908c04dcb97d72ebd52e0bf79be
    shop.example.com/owner: Widget.test.example.com/shop/shop
  creationTimestamp: "2026-12-29T23:45:06Z"
  labels:
    shop.example.com/owner: 2a02b780-6f7a-45d9-b291-08e301607d4e
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:pin: {}
      f:metadata:
        f:annotations:
          f:shop.example.com/fingerprint: {}
          f:shop.example.com/owner: {}
        f:labels:
          f:shop.example.com/owner: {}
        f:ownerReferences:
          k:{"uid":"2a02b780-6f7a-45d9-b291-08e301607d4e"}: {}
    manager: shop
    operation: Apply
    time: "2026-12-29T23:45:06Z"
  name: dropped-password
  namespace: shop
  ownerReferences:
  - apiVersion: test.example.com/v1
    blockOwnerDeletion: false
    controller: true
    kind: Widget
    name: shop
    uid: 2a02b780-6f7a-45d9-b291-08e301607d4e
  resourceVersion: "227"
  uid: 559de954-a7ca-4fea-a100-633056c149d5
type: Opaque
---
apiVersion: v1
data:
  k: v
kind: ConfigMap
metadata:
  annotations:
    shop.example.com/fingerprint: 479e26b74cac725d0d3ef4ceac53e0a1
    shop.example.com/owner: Widget.test.example.com/shop/shop
  creationTimestamp: "2026-12-29T23:45:06Z"
  labels:
    shop.example.com/owner: 2a02b780-6f7a-45d9-b291-08e301607d4e
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:k: {}
      f:metadata:
        f:annotations:
          f:shop.example.com/fingerprint: {}
          f:shop.example.com/owner: {}
        f:labels:
          f:shop.example.com/owner: {}
        f:ownerReferences:
          k:{"uid":"2a02b780-6f7a-45d9-b291-08e301607d4e"}: {}
    manager: shop
    operation: Apply
    time: "2026-12-29T23:45:06Z"
  name: dropped
  namespace: shop
  ownerReferences:
  - apiVersion: test.example.com/v1
    blockOwnerDeletion: false
    controller: true
    kind: Widget
    name: shop
    uid: 2a02b780-6f7a-45d9-b291-08e301607d4e
  resourceVersion: "228"
  uid: 6b1b2ca8-5bff-43ea-82ca-0434545a6a8a
