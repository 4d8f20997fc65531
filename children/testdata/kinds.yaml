# One sample of each built-in kind, from which edits_test.go makes its edits.
# The webhooks and the policy match no request.
apiVersion: v1
kind: Namespace
metadata: {labels: {a: b}}
---
apiVersion: v1
kind: Node
spec: {providerID: "cloud://1", unschedulable: true}
---
apiVersion: v1
kind: Secret
type: example.com/a
immutable: false
data: {a: YWJj, b: YWJj}
---
apiVersion: v1
kind: ConfigMap
metadata: {labels: {a: b}, annotations: {a: b}}
immutable: false
data: {a: one}
binaryData: {b: YWJj}
---
apiVersion: v1
kind: Service
spec:
  type: LoadBalancer
  selector: {app: a}
  ports: [{name: web, port: 80, targetPort: 8080}, {name: dns, port: 53, protocol: UDP}]
  externalTrafficPolicy: Local
  loadBalancerClass: example.com/a
  loadBalancerSourceRanges: [10.0.0.0/8]
  sessionAffinity: ClientIP
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 60}}
---
apiVersion: v1
kind: Service
spec: {type: ClusterIP, clusterIP: None, ports: [{port: 80}], publishNotReadyAddresses: true}
---
apiVersion: v1
kind: Service
spec: {type: ClusterIP, ports: [{port: 80}], externalIPs: [192.0.2.1]}
---
apiVersion: v1
kind: ServiceAccount
automountServiceAccountToken: false
imagePullSecrets: [{name: a}]
secrets: [{name: a}, {name: b}]
---
apiVersion: v1
kind: PersistentVolume
spec:
  capacity: {storage: 1Gi}
  accessModes: [ReadWriteOnce]
  hostPath: {path: /a}
  mountOptions: [ro]
  persistentVolumeReclaimPolicy: Retain
  storageClassName: a
  volumeMode: Filesystem
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Exists}]}]}}
---
apiVersion: v1
kind: PersistentVolumeClaim
spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: a, volumeName: a, volumeMode: Filesystem}
---
apiVersion: v1
kind: Pod
spec:
  activeDeadlineSeconds: 60
  serviceAccountName: a
  schedulingGates: [{name: a}, {name: b}]
  nodeSelector: {a: b}
  tolerations: [{operator: Exists}]
  initContainers: [{name: one, image: "a:1"}, {name: two, image: "a:1"}]
  containers: [{name: main, image: "a:1", args: [a]}, {name: side, image: "a:1"}]
---
apiVersion: v1
kind: Event
involvedObject: {kind: Pod, name: a, namespace: NAMESPACE}
reason: A
message: a
count: 1
---
apiVersion: v1
kind: Endpoints
subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]
---
apiVersion: v1
kind: ResourceQuota
spec: {hard: {pods: "5"}, scopes: [Terminating]}
---
apiVersion: v1
kind: LimitRange
spec: {limits: [{type: Container, max: {cpu: "2"}}]}
---
apiVersion: apps/v1
kind: Deployment
spec:
  replicas: 2
  paused: true
  selector: {matchLabels: {app: a}}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 2}}
  template:
    metadata: {labels: {app: a, tier: b}}
    spec:
      serviceAccountName: a
      nodeSelector: {a: b}
      tolerations: [{key: a, operator: Exists}]
      imagePullSecrets: [{name: a}, {name: b}]
      securityContext: {runAsUser: 1, seccompProfile: {type: Localhost, localhostProfile: a}}
      volumes: [{name: one, emptyDir: {}}, {name: two, secret: {secretName: a}}]
      initContainers: [{name: one, image: "a:1"}, {name: two, image: "a:1"}]
      containers:
      - name: main
        image: "a:1"
        args: [a, b]
        env: [{name: A, value: a}, {name: B, valueFrom: {secretKeyRef: {name: a, key: a}}}]
        envFrom: [{configMapRef: {name: a}}]
        ports: [{name: web, containerPort: 80}, {name: dns, containerPort: 53, protocol: UDP}]
        resources: {limits: {cpu: "2"}}
        volumeMounts: [{name: one, mountPath: /a, subPath: a}]
        readinessProbe: {httpGet: {port: 80}, periodSeconds: 5}
        lifecycle: {preStop: {exec: {command: [a]}}}
---
apiVersion: apps/v1
kind: ReplicaSet
spec:
  replicas: 2
  selector: {matchLabels: {app: a}}
  template: {metadata: {labels: {app: a}}, spec: {serviceAccount: a, containers: [{name: main, image: "a:1"}]}}
---
apiVersion: apps/v1
kind: StatefulSet
spec:
  serviceName: a
  podManagementPolicy: Parallel
  ordinals: {start: 1}
  updateStrategy: {type: RollingUpdate, rollingUpdate: {partition: 1}}
  selector: {matchLabels: {app: a}}
  template: {metadata: {labels: {app: a}}, spec: {containers: [{name: main, image: "a:1"}]}}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
---
apiVersion: apps/v1
kind: DaemonSet
spec:
  updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 2}}
  selector: {matchLabels: {app: a}}
  template: {metadata: {labels: {app: a}}, spec: {containers: [{name: main, image: "a:1"}]}}
---
apiVersion: apps/v1
kind: ControllerRevision
revision: 1
data: {a: b}
---
apiVersion: batch/v1
kind: Job
spec:
  completions: 2
  parallelism: 2
  completionMode: Indexed
  backoffLimit: 1
  suspend: false
  template: {spec: {restartPolicy: Never, nodeSelector: {a: b}, containers: [{name: main, image: "a:1", env: [{name: A}, {name: B}]}]}}
---
apiVersion: batch/v1
kind: CronJob
spec:
  schedule: "1 1 * * *"
  timeZone: Etc/UTC
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, serviceAccountName: a, containers: [{name: main, image: "a:1"}]}}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}
  minReplicas: 2
  maxReplicas: 3
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]
  behavior: {scaleDown: {policies: [{type: Pods, value: 1, periodSeconds: 60}]}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
spec: {minAvailable: 1, selector: {matchLabels: {app: a}}}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
spec:
  ingressClassName: a
  defaultBackend: {service: {name: a, port: {number: 80}}}
  tls: [{secretName: a}]
  rules: [{host: a.example.com}, {host: b.example.com}]
---
apiVersion: networking.k8s.io/v1
kind: IngressClass
spec: {controller: example.com/a, parameters: {kind: A, name: a, scope: Namespace, namespace: a}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
spec:
  podSelector: {matchLabels: {app: a}}
  policyTypes: [Ingress, Egress]
  ingress: [{ports: [{port: 80}]}]
  egress: [{to: [{ipBlock: {cidr: 10.0.0.0/8}}]}]
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
addressType: IPv4
endpoints: [{addresses: [192.0.2.1]}]
ports: [{port: 80}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
rules: [{apiGroups: [a], resources: [a], verbs: [get, list]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
rules: [{apiGroups: [a], resources: [a], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: a}
subjects: [{kind: ServiceAccount, name: a}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: a}
subjects: [{kind: User, name: a}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
spec:
  matchConstraints: {resourceRules: [{apiGroups: [none], apiVersions: [v1], resources: [none], operations: [CREATE]}]}
  matchConditions: [{name: a, expression: "false"}, {name: b, expression: "false"}]
  validations: [{expression: "true"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
spec: {policyName: none, validationActions: [Audit], paramRef: {name: a, parameterNotFoundAction: Allow}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
webhooks:
- {name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: none, name: none}}}
- {name: b.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1/none"}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
webhooks:
- name: a.example.com
  sideEffects: None
  admissionReviewVersions: [v1]
  clientConfig: {url: "https://127.0.0.1/none"}
  rules: [{apiGroups: [none], apiVersions: [v1], resources: [none], operations: [CREATE]}]
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
provisioner: example.com/a
parameters: {a: b}
allowVolumeExpansion: true
mountOptions: [ro]
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
value: 1
description: a
preemptionPolicy: Never
---
apiVersion: coordination.k8s.io/v1
kind: Lease
spec: {holderIdentity: a, leaseDurationSeconds: 10}
---
apiVersion: events.k8s.io/v1
kind: Event
eventTime: "2020-01-01T00:00:00.000000Z"
regarding: {kind: Pod, name: a, namespace: NAMESPACE}
reportingController: example.com/a
reportingInstance: a
action: A
reason: A
type: Normal
note: a
