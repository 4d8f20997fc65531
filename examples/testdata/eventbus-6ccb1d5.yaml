# What the release 6ccb1d5 stored on kube-apiserver 1.34, as kubectl get shows it.
---
apiVersion: eventbus.example.com/v1alpha1
kind: EventBus
metadata:
  creationTimestamp: "2026-12-29T23:38:58Z"
  finalizers:
  - eventbus.example.com/cleanup
  generation: 1
  managedFields:
  - apiVersion: eventbus.example.com/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:finalizers:
          .: {}
          v:"eventbus.example.com/cleanup": {}
    manager: eventbus
    operation: Update
    time: "2026-12-29T23:38:58Z"
  - apiVersion: eventbus.example.com/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        .: {}
        f:native:
          .: {}
          f:replicas: {}
        f:syncPeriod: {}
    manager: kubectl-create
    operation: Update
    time: "2026-12-29T23:38:58Z"
  - apiVersion: eventbus.example.com/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:authSecret: {}
        f:conditions:
          .: {}
          k:{"type":"Configured"}:
            .: {}
            f:lastTransitionTime: {}
            f:message: {}
            f:observedGeneration: {}
            f:reason: {}
            f:status: {}
            f:type: {}
          k:{"type":"Deployed"}:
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
        f:observedGeneration: {}
        f:url: {}
    manager: eventbus
    operation: Update
    subresource: status
    time: "2026-12-29T23:38:59Z"
  name: a
  namespace: team
  resourceVersion: "240"
  uid: b04dc9c6-316f-4786-b260-7d8aa1a63915
spec:
  native:
    replicas: 3
  syncPeriod: 10m
status:
  authSecret: eventbus-a
  conditions:
  - lastTransitionTime: "2026-12-29T23:38:59Z"
    message: ""
    observedGeneration: 1
    reason: Native
    status: "True"
    type: Configured
  - lastTransitionTime: "2026-12-29T23:38:59Z"
    message: ""
    observedGeneration: 1
    reason: RolledOut
    status: "True"
    type: Deployed
  - lastTransitionTime: "2026-12-29T23:38:59Z"
    message: ""
    observedGeneration: 1
    reason: Succeeded
    status: "True"
    type: Ready
  observedGeneration: 1
  url: nats://eventbus-a.team.svc:4222
---
apiVersion: v1
data:
  token: WFRPVUJGSDROSTY3TlFGTzUyVVQzNUQ3UE0=
immutable: true
kind: Secret
metadata:
  annotations:
    eventbus.example.com/fingerprint: 431d2009a6fb89580f8222abc8b74f88
    eventbus.example.com/owner: EventBus.eventbus.example.com/team/a
  creationTimestamp: "2026-12-29T23:38:58Z"
  labels:
    app.kubernetes.io/managed-by: eventbus
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        f:token: {}
      f:immutable: {}
      f:metadata:
        f:annotations:
          f:eventbus.example.com/fingerprint: {}
          f:eventbus.example.com/owner: {}
        f:labels:
          f:app.kubernetes.io/managed-by: {}
        f:ownerReferences:
          k:{"uid":"b04dc9c6-316f-4786-b260-7d8aa1a63915"}: {}
    manager: eventbus
    operation: Apply
    time: "2026-12-29T23:38:58Z"
  name: eventbus-a
  namespace: team
  ownerReferences:
  - apiVersion: eventbus.example.com/v1alpha1
    blockOwnerDeletion: false
    controller: true
    kind: EventBus
    name: a
    uid: b04dc9c6-316f-4786-b260-7d8aa1a63915
  resourceVersion: "228"
  uid: c02c34ff-65b8-4701-9fa8-77b4fbee8c6c
type: Opaque
---
apiVersion: v1
kind: Service
metadata:
  annotations:
    eventbus.example.com/fingerprint: 1c76cb76867cff59da2a79c8e35e13cd
    eventbus.example.com/owner: EventBus.eventbus.example.com/team/a
  creationTimestamp: "2026-12-29T23:38:58Z"
  labels:
    app.kubernetes.io/managed-by: eventbus
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:eventbus.example.com/fingerprint: {}
          f:eventbus.example.com/owner: {}
        f:labels:
          f:app.kubernetes.io/managed-by: {}
        f:ownerReferences:
          k:{"uid":"b04dc9c6-316f-4786-b260-7d8aa1a63915"}: {}
      f:spec:
        f:clusterIP: {}
        f:ports:
          k:{"port":4222,"protocol":"TCP"}:
            .: {}
            f:name: {}
            f:port: {}
            f:targetPort: {}
          k:{"port":6222,"protocol":"TCP"}:
            .: {}
            f:name: {}
            f:port: {}
            f:targetPort: {}
        f:selector: {}
        f:type: {}
    manager: eventbus
    operation: Apply
    time: "2026-12-29T23:38:58Z"
  name: eventbus-a
  namespace: team
  ownerReferences:
  - apiVersion: eventbus.example.com/v1alpha1
    blockOwnerDeletion: false
    controller: true
    kind: EventBus
    name: a
    uid: b04dc9c6-316f-4786-b260-7d8aa1a63915
  resourceVersion: "231"
  uid: 4e8a8aa7-7ada-448d-84b4-fbef3a2c20fb
spec:
  clusterIP: None
  clusterIPs:
  - None
  internalTrafficPolicy: Cluster
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  ports:
  - name: client
    port: 4222
    protocol: TCP
    targetPort: 4222
  - name: cluster
    port: 6222
    protocol: TCP
    targetPort: 6222
  selector:
    eventbus.example.com/bus: a
  sessionAffinity: None
  type: ClusterIP
status:
  loadBalancer: {}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  annotations:
    eventbus.example.com/fingerprint: 72ce08b4c80d89c696c4297007499b5d
    eventbus.example.com/owner: EventBus.eventbus.example.com/team/a
  creationTimestamp: "2026-12-29T23:38:59Z"
  generation: 1
  labels:
    app.kubernetes.io/managed-by: eventbus
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:annotations:
          f:eventbus.example.com/fingerprint: {}
          f:eventbus.example.com/owner: {}
        f:labels:
          f:app.kubernetes.io/managed-by: {}
        f:ownerReferences:
          k:{"uid":"b04dc9c6-316f-4786-b260-7d8aa1a63915"}: {}
      f:spec:
        f:podManagementPolicy: {}
        f:replicas: {}
        f:selector: {}
        f:serviceName: {}
        f:template:
          f:metadata:
            f:annotations:
              f:eventbus.example.com/secret-uid: {}
            f:labels:
              f:eventbus.example.com/bus: {}
          f:spec:
            f:automountServiceAccountToken: {}
            f:containers:
              k:{"name":"nats"}:
                .: {}
                f:args: {}
                f:env:
                  k:{"name":"TOKEN"}:
                    .: {}
                    f:name: {}
                    f:valueFrom:
                      f:secretKeyRef: {}
                f:image: {}
                f:imagePullPolicy: {}
                f:name: {}
                f:readinessProbe:
                  f:httpGet:
                    f:path: {}
                    f:port: {}
                  f:periodSeconds: {}
                f:resources:
                  f:limits:
                    f:memory: {}
                  f:requests:
                    f:cpu: {}
                    f:memory: {}
                f:securityContext:
                  f:allowPrivilegeEscalation: {}
                  f:capabilities:
                    f:drop: {}
                  f:readOnlyRootFilesystem: {}
            f:securityContext:
              f:runAsNonRoot: {}
              f:runAsUser: {}
              f:seccompProfile:
                f:type: {}
        f:updateStrategy:
          f:type: {}
    manager: eventbus
    operation: Apply
    time: "2026-12-29T23:38:59Z"
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:availableReplicas: {}
        f:currentReplicas: {}
        f:currentRevision: {}
        f:observedGeneration: {}
        f:readyReplicas: {}
        f:replicas: {}
        f:updateRevision: {}
        f:updatedReplicas: {}
    manager: kube-controller-manager
    operation: Update
    subresource: status
    time: "2026-12-29T23:38:59Z"
  name: eventbus-a
  namespace: team
  ownerReferences:
  - apiVersion: eventbus.example.com/v1alpha1
    blockOwnerDeletion: false
    controller: true
    kind: EventBus
    name: a
    uid: b04dc9c6-316f-4786-b260-7d8aa1a63915
  resourceVersion: "239"
  uid: b733b4a6-af8a-4d83-abc0-b5a4bb838c48
spec:
  persistentVolumeClaimRetentionPolicy:
    whenDeleted: Retain
    whenScaled: Retain
  podManagementPolicy: Parallel
  replicas: 3
  revisionHistoryLimit: 10
  selector:
    matchLabels:
      eventbus.example.com/bus: a
  serviceName: eventbus-a
  template:
    metadata:
      annotations:
        eventbus.example.com/secret-uid: c02c34ff-65b8-4701-9fa8-77b4fbee8c6c
      labels:
        eventbus.example.com/bus: a
    spec:
      automountServiceAccountToken: false
      containers:
      - args:
        - --auth=$(TOKEN)
        - --http_port=8222
        - --cluster_name=eventbus-a
        - --cluster=nats://route:$(TOKEN)@0.0.0.0:6222
        - --routes=nats://route:$(TOKEN)@eventbus-a-0.eventbus-a:6222,nats://route:$(TOKEN)@eventbus-a-1.eventbus-a:6222,nats://route:$(TOKEN)@eventbus-a-2.eventbus-a:6222
        env:
        - name: TOKEN
          valueFrom:
            secretKeyRef:
              key: token
              name: eventbus-a
        image: nats:2.12
        imagePullPolicy: IfNotPresent
        name: nats
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /healthz
            port: 8222
            scheme: HTTP
          periodSeconds: 5
          successThreshold: 1
          timeoutSeconds: 1
        resources:
          limits:
            memory: 256Mi
          requests:
            cpu: 10m
            memory: 32Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
      dnsPolicy: ClusterFirst
      restartPolicy: Always
      schedulerName: default-scheduler
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      terminationGracePeriodSeconds: 30
  updateStrategy:
    type: RollingUpdate
status:
  availableReplicas: 3
  currentReplicas: 3
  currentRevision: eventbus-a-1dbdc93e
  observedGeneration: 1
  readyReplicas: 3
  replicas: 3
  updateRevision: eventbus-a-1dbdc93e
  updatedReplicas: 3
