# What the release d2e754b stored on kube-apiserver 1.34, as kubectl get shows it.
---
apiVersion: eventbus.example.com/v1alpha1
kind: EventBus
metadata:
  creationTimestamp: "2026-12-26T08:53:41Z"
  finalizers:
  - eventbus.example.com/cleanup
  generation: 2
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
    time: "2026-12-26T08:53:41Z"
  - apiVersion: eventbus.example.com/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        .: {}
        f:native: {}
        f:syncPeriod: {}
    manager: kubectl-create
    operation: Update
    time: "2026-12-26T08:53:41Z"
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
    time: "2026-12-26T08:53:42Z"
  - apiVersion: eventbus.example.com/v1alpha1
    fieldsType: FieldsV1
    fieldsV1:
      f:spec:
        f:native:
          f:replicas: {}
    manager: kubectl-patch
    operation: Update
    time: "2026-12-26T08:53:42Z"
  name: a
  namespace: team
  resourceVersion: "234"
  uid: 002160b7-fd0e-4b3a-be63-b7f3d5f9d1ef
spec:
  native:
    replicas: 3
  syncPeriod: 10m
status:
  authSecret: eventbus-a
  conditions:
  - lastTransitionTime: "2026-12-26T08:53:41Z"
    message: ""
    observedGeneration: 2
    reason: Native
    status: "True"
    type: Configured
  - lastTransitionTime: "2026-12-26T08:53:42Z"
    message: 3 of 3 servers are ready, 3 up to date
    observedGeneration: 2
    reason: RolledOut
    status: "True"
    type: Deployed
  - lastTransitionTime: "2026-12-26T08:53:42Z"
    message: ""
    observedGeneration: 2
    reason: Succeeded
    status: "True"
    type: Ready
  observedGeneration: 2
  url: nats://eventbus-a.team.svc:4222
---
apiVersion: v1
data:
  token: S1lPVVdDWFhSNU9RQTJYVVlPWlVKUkNOVk0=
immutable: true
kind: Secret
metadata:
  creationTimestamp: "2026-12-26T08:53:41Z"
  labels:
    app.kubernetes.io/managed-by: eventbus
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:data:
        .: {}
        f:token: {}
      f:immutable: {}
      f:metadata:
        f:labels:
          .: {}
          f:app.kubernetes.io/managed-by: {}
        f:ownerReferences:
          .: {}
          k:{"uid":"002160b7-fd0e-4b3a-be63-b7f3d5f9d1ef"}: {}
      f:type: {}
    manager: eventbus
    operation: Update
    time: "2026-12-26T08:53:41Z"
  name: eventbus-a
  namespace: team
  ownerReferences:
  - apiVersion: eventbus.example.com/v1alpha1
    blockOwnerDeletion: false
    controller: true
    kind: EventBus
    name: a
    uid: 002160b7-fd0e-4b3a-be63-b7f3d5f9d1ef
  resourceVersion: "221"
  uid: fa989539-67ea-488b-b172-9d9745d3c74d
type: Opaque
---
apiVersion: v1
kind: Service
metadata:
  creationTimestamp: "2026-12-26T08:53:41Z"
  labels:
    app.kubernetes.io/managed-by: eventbus
  managedFields:
  - apiVersion: v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:app.kubernetes.io/managed-by: {}
        f:ownerReferences:
          .: {}
          k:{"uid":"002160b7-fd0e-4b3a-be63-b7f3d5f9d1ef"}: {}
      f:spec:
        f:clusterIP: {}
        f:internalTrafficPolicy: {}
        f:ports:
          .: {}
          k:{"port":4222,"protocol":"TCP"}:
            .: {}
            f:name: {}
            f:port: {}
            f:protocol: {}
            f:targetPort: {}
          k:{"port":6222,"protocol":"TCP"}:
            .: {}
            f:name: {}
            f:port: {}
            f:protocol: {}
            f:targetPort: {}
        f:selector: {}
        f:sessionAffinity: {}
        f:type: {}
    manager: eventbus
    operation: Update
    time: "2026-12-26T08:53:41Z"
  name: eventbus-a
  namespace: team
  ownerReferences:
  - apiVersion: eventbus.example.com/v1alpha1
    blockOwnerDeletion: false
    controller: true
    kind: EventBus
    name: a
    uid: 002160b7-fd0e-4b3a-be63-b7f3d5f9d1ef
  resourceVersion: "223"
  uid: 3dc9936a-a67e-4786-b882-f2afd3ece14b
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
  creationTimestamp: "2026-12-26T08:53:41Z"
  generation: 2
  labels:
    app.kubernetes.io/managed-by: eventbus
  managedFields:
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:metadata:
        f:labels:
          .: {}
          f:app.kubernetes.io/managed-by: {}
        f:ownerReferences:
          .: {}
          k:{"uid":"002160b7-fd0e-4b3a-be63-b7f3d5f9d1ef"}: {}
      f:spec:
        f:persistentVolumeClaimRetentionPolicy:
          .: {}
          f:whenDeleted: {}
          f:whenScaled: {}
        f:podManagementPolicy: {}
        f:replicas: {}
        f:revisionHistoryLimit: {}
        f:selector: {}
        f:serviceName: {}
        f:template:
          f:metadata:
            f:annotations:
              .: {}
              f:eventbus.example.com/secret-uid: {}
            f:labels:
              .: {}
              f:eventbus.example.com/bus: {}
          f:spec:
            f:automountServiceAccountToken: {}
            f:containers:
              k:{"name":"nats"}:
                .: {}
                f:args: {}
                f:env:
                  .: {}
                  k:{"name":"TOKEN"}:
                    .: {}
                    f:name: {}
                    f:valueFrom:
                      .: {}
                      f:secretKeyRef: {}
                f:image: {}
                f:imagePullPolicy: {}
                f:name: {}
                f:readinessProbe:
                  .: {}
                  f:failureThreshold: {}
                  f:httpGet:
                    .: {}
                    f:path: {}
                    f:port: {}
                    f:scheme: {}
                  f:periodSeconds: {}
                  f:successThreshold: {}
                  f:timeoutSeconds: {}
                f:resources:
                  .: {}
                  f:limits:
                    .: {}
                    f:memory: {}
                  f:requests:
                    .: {}
                    f:cpu: {}
                    f:memory: {}
                f:securityContext:
                  .: {}
                  f:allowPrivilegeEscalation: {}
                  f:capabilities:
                    .: {}
                    f:drop: {}
                  f:readOnlyRootFilesystem: {}
                f:terminationMessagePath: {}
                f:terminationMessagePolicy: {}
            f:dnsPolicy: {}
            f:restartPolicy: {}
            f:schedulerName: {}
            f:securityContext:
              .: {}
              f:runAsNonRoot: {}
              f:runAsUser: {}
              f:seccompProfile:
                .: {}
                f:type: {}
            f:terminationGracePeriodSeconds: {}
        f:updateStrategy:
          f:type: {}
    manager: eventbus
    operation: Update
    time: "2026-12-26T08:53:42Z"
  - apiVersion: apps/v1
    fieldsType: FieldsV1
    fieldsV1:
      f:status:
        f:availableReplicas: {}
        f:currentReplicas: {}
        f:observedGeneration: {}
        f:readyReplicas: {}
        f:replicas: {}
        f:updatedReplicas: {}
    manager: kubectl-patch
    operation: Update
    subresource: status
    time: "2026-12-26T08:53:42Z"
  name: eventbus-a
  namespace: team
  ownerReferences:
  - apiVersion: eventbus.example.com/v1alpha1
    blockOwnerDeletion: false
    controller: true
    kind: EventBus
    name: a
    uid: 002160b7-fd0e-4b3a-be63-b7f3d5f9d1ef
  resourceVersion: "233"
  uid: ff681740-285e-4da7-97c4-7ee981a9af54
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
        eventbus.example.com/secret-uid: fa989539-67ea-488b-b172-9d9745d3c74d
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
  observedGeneration: 2
  readyReplicas: 3
  replicas: 3
  updatedReplicas: 3
