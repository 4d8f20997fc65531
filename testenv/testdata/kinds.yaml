# For each served kind: a minimal object, and then changes to it. Each change is
# sent as a merge patch, and as an apply by a second manager.
- object: {apiVersion: v1, kind: Namespace}
  changes:
  - {spec: {finalizers: [example.com/a]}}
- object: {apiVersion: v1, kind: Node, spec: {podCIDR: 10.1.0.0/24, providerID: "a://b"}, status: {capacity: {cpu: "1"}}}
  changes:
  - {spec: {providerID: "a://c"}}
  - {spec: {podCIDR: 10.2.0.0/24, podCIDRs: [10.2.0.0/24]}}
  - {spec: {unschedulable: true}}
- object: {apiVersion: v1, kind: Secret, stringData: {a: b}}
  changes:
  - {type: example.com/a}
  - {data: {c: ZA==}}
  - {data: {a/b: ZA==}}
- object: {apiVersion: v1, kind: Secret, immutable: true, data: {a: Yg==}}
  changes:
  - {data: {a: ZA==}}
  - {immutable: false}
- object: {apiVersion: v1, kind: ConfigMap, data: {a: b}}
  changes:
  - {data: {a: c, d: e}}
  - {data: {a b: c}}
  - {metadata: {finalizers: [example.com/a]}}
- object: {apiVersion: v1, kind: ConfigMap, immutable: true, data: {a: b}}
  changes:
  - {data: {a: c}}
  - {binaryData: {b: ZA==}}
  - {immutable: false}
- object: {apiVersion: v1, kind: Service, spec: {selector: {a: b}, ports: [{name: a, port: 53}]}}
  changes:
  - {spec: {ports: [{name: b, port: 53, protocol: UDP}]}}
  - {spec: {ports: [{name: a, port: 53, targetPort: 54}]}}
  - {spec: {selector: {c: d}}}
  - {spec: {clusterIP: None}}
  - {spec: {clusterIP: "", clusterIPs: []}}
  - {spec: {type: NodePort}}
  - {spec: {type: ExternalName, externalName: example.com}}
  - {spec: {sessionAffinity: ClientIP}}
  - {spec: {ports: [{name: a, port: 53}, {name: a, port: 54}]}}
  - {spec: {ports: [{name: A, port: 55}]}}
  - {spec: {ports: [{name: a, port: 53, nodePort: 30001}]}}
  - {spec: {ports: []}}
- object: {apiVersion: v1, kind: Service, spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]}}
  changes:
  - {spec: {type: ClusterIP}}
  - {spec: {loadBalancerClass: example.com/a}}
  - {spec: {healthCheckNodePort: 30001}}
  - {spec: {ports: [{port: 80}]}}
- object: {apiVersion: v1, kind: Service, spec: {clusterIP: None}}
  changes:
  - {spec: {type: NodePort, ports: [{port: 80}]}}
  - {spec: {type: LoadBalancer, ports: [{port: 80}]}}
  - {spec: {ports: [{port: 80}]}}
- object: {apiVersion: v1, kind: ServiceAccount, secrets: [{name: a}]}
  changes:
  - {secrets: [{name: b}]}
- object: {apiVersion: v1, kind: PersistentVolume, spec: {capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce], hostPath: {path: /a}}}
  changes:
  - {spec: {hostPath: {path: /b}}}
  - {spec: {volumeMode: Block}}
  - {spec: {capacity: {storage: 2Gi}}}
- object: {apiVersion: v1, kind: PersistentVolumeClaim, spec: &claim {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1024Mi}}}}
  changes:
  - {spec: {accessModes: [ReadWriteMany]}}
  - {spec: {resources: {requests: {storage: 2Gi}}}}
  - {spec: {volumeMode: Block}}
  - {spec: {volumeName: a, storageClassName: b}}
- object: {apiVersion: v1, kind: Pod, spec: {containers: [{name: a, image: "a:1"}]}}
  changes:
  - {spec: {containers: [{name: a, image: "a:2"}]}}
  - {spec: {containers: [{name: a, image: "a:1", args: [a]}]}}
  - {spec: {containers: [{name: a, image: "a:1"}, {name: b, image: b}]}}
  - {spec: {activeDeadlineSeconds: 5}}
- object:
    apiVersion: v1
    kind: Pod
    spec:
      hostNetwork: true
      serviceAccountName: a
      volumes: [{name: a}]
      containers:
      - {name: a, image: "example.com:5000/a", ports: [{containerPort: 80}], resources: {limits: {cpu: "0.0001", memory: 1Gi}}}
      - {name: b, image: "a:latest"}
      - {name: c, image: "a@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
  changes:
  - {spec: {hostname: a}}
- object: {apiVersion: v1, kind: Pod, spec: {priorityClassName: system-node-critical, containers: [{name: a, image: "a:1"}]}}
- object: {apiVersion: v1, kind: Endpoints, subsets: [{addresses: [{ip: 10.1.0.1}], ports: [{port: 80}]}]}
  changes:
  - {subsets: [{addresses: [{ip: 10.1.0.2}]}]}
- object: {apiVersion: v1, kind: ResourceQuota, spec: {hard: {count/absent.example.com: "1"}}}
  changes:
  - {spec: {hard: {count/absent.example.com: "2"}}}
  - {spec: {scopes: [Terminating]}}
- object: {apiVersion: v1, kind: LimitRange, spec: {limits: [{type: PersistentVolumeClaim, max: {storage: 1Ti}}]}}
  changes:
  - {spec: {limits: [{type: Container, max: {cpu: "2"}, min: {memory: 1Mi}}]}}
- object: {apiVersion: apps/v1, kind: ControllerRevision, revision: 1, data: {spec: {a: b}}}
  changes:
  - {revision: 2}
  - {data: {spec: {a: c}}}
- object: {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, value: 1}
  changes:
  - {value: 2, preemptionPolicy: Never}
  - {description: a}
- object: {apiVersion: networking.k8s.io/v1, kind: IngressClass, spec: {controller: example.com/a}}
  changes:
  - {spec: {controller: example.com/b}}
  - {spec: {parameters: {kind: A, name: a}}}
- object: {apiVersion: v1, kind: Event, involvedObject: {namespace: default}, reason: A}
  changes:
  - {reason: B}
- object:
    {apiVersion: events.k8s.io/v1, kind: Event, eventTime: "2020-01-01T00:00:00.000000Z", regarding: {namespace: default},
     reportingController: example.com/a, reportingInstance: a, action: A, reason: A, type: Normal}
  changes:
  - {reason: B, note: b, type: Warning, action: B}
  - {series: {count: 2, lastObservedTime: "2020-01-01T00:00:01.000000Z"}}
- object: {apiVersion: coordination.k8s.io/v1, kind: Lease, spec: {holderIdentity: a}}
  changes:
  - {spec: {holderIdentity: b}}
- object:
    apiVersion: apps/v1
    kind: Deployment
    spec: &workload
      selector: {matchLabels: {a: b}}
      template:
        metadata: {labels: {a: b, c: d}}
        spec:
          containers: [{name: a, image: "a:1", args: [a], ports: [{containerPort: 53}], env: [{name: A}], readinessProbe: {httpGet: {port: 80}}}]
  changes:
  - &selector {spec: {selector: {matchLabels: {c: d}}}}
  - &replicas {spec: {replicas: 0}}
  - &sidecar {spec: {template: {spec: {containers: [{name: b, image: b}]}}}}
  - {spec: {replicas: -1}}
  - {metadata: {annotations: {a: b}}}
  - {spec: {strategy: {type: Recreate}}}
  - {spec: {template: {metadata: {labels: {a: c}}}}}
  - {spec: {template: {spec: {containers: [{name: a, image: "a:1", args: [b], ports: [{containerPort: 53, protocol: UDP}], env: [{name: B}]}]}}}}
  - {spec: {template: {spec: {containers: [{name: a, image: "a:1", readinessProbe: {tcpSocket: {port: 80}}}]}}}}
  - {spec: {template: {spec: {nodeSelector: {a: b}, topologySpreadConstraints: [{topologyKey: a, whenUnsatisfiable: DoNotSchedule, maxSkew: 1}]}}}}
  - {status: {replicas: 3}}
  - {spec: {template: {spec: {containers: []}}}}
  - {spec: {template: {spec: {containers: [{name: B}]}}}}
  - {spec: {template: {spec: {initContainers: [{name: a, image: a}]}}}}
  - {spec: {template: {spec: {initContainers: [{name: b, image: b, restartPolicy: Always, startupProbe: {exec: {command: [a]}, tcpSocket: {port: 80}}}]}}}}
  - {spec: {template: {spec: {containers: [{name: b, image: b, livenessProbe: {periodSeconds: 1}}]}}}}
  - {spec: {template: {spec: {containers: [{name: b, image: b, resources: {requests: {cpu: "2"}, limits: {cpu: "1"}}}]}}}}
  - {spec: {template: {spec: {containers: [{name: b, image: b, ports: [{name: a, containerPort: 1}, {name: a, containerPort: 2}]}]}}}}
  - {spec: {template: {spec: {containers: [{name: b, image: b, ports: [{name: longer-than-fifteen, containerPort: 1}]}]}}}}
  - {spec: {template: {spec: {volumes: [{name: a.b}]}}}}
- object: {apiVersion: apps/v1, kind: ReplicaSet, spec: *workload}
  changes: [*selector, *replicas, *sidecar]
- object: {apiVersion: apps/v1, kind: DaemonSet, spec: *workload}
  changes: [*selector, *sidecar]
- object: {apiVersion: apps/v1, kind: StatefulSet, spec: {<<: *workload, volumeClaimTemplates: [{metadata: {name: a}, spec: *claim}]}}
  changes:
  - *selector
  - *replicas
  - *sidecar
  - {spec: {serviceName: b}}
  - {spec: {podManagementPolicy: Parallel}}
  - {spec: {volumeClaimTemplates: [{metadata: {name: b}, spec: *claim}]}}
  - {spec: {volumeClaimTemplates: [{metadata: {name: a}, spec: *claim}]}}
  - {spec: {minReadySeconds: 1, revisionHistoryLimit: 1, ordinals: {start: 1}}}
- object:
    apiVersion: batch/v1
    kind: Job
    spec: &job {template: {spec: {restartPolicy: Never, containers: [{name: a, image: "a:1"}]}}}
  changes:
  - *sidecar
  - &schedule {spec: {template: {spec: {nodeSelector: {a: b}}}}}
  - {spec: {completions: 2}}
  - {spec: {completionMode: Indexed}}
  - {spec: {managedBy: example.com/a}}
  - {spec: {podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}, podReplacementPolicy: Failed}}
  - {spec: {parallelism: 2, suspend: true}}
- object:
    apiVersion: batch/v1
    kind: Job
    spec: {suspend: true, completionMode: Indexed, completions: 1, template: {metadata: {labels: {a: b}}, spec: {restartPolicy: Never, containers: [{name: a, image: "a:1"}]}}}
  changes:
  - *schedule
  - *sidecar
  - {spec: {completions: 2}}
  - {spec: {completions: 2, parallelism: 2}}
  - {spec: {backoffLimitPerIndex: 1}}
  - {spec: {successPolicy: {rules: [{succeededCount: 1}]}}}
- object: {apiVersion: batch/v1, kind: CronJob, spec: {schedule: "@daily", jobTemplate: {spec: *job}}}
  changes:
  - {spec: {jobTemplate: *sidecar}}
  - {spec: {jobTemplate: {spec: {template: {spec: {containers: []}}}}}}
- object: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}
  changes:
  - {spec: {maxReplicas: 3, behavior: {scaleUp: {selectPolicy: Min}}}}
- object: {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, addressType: IPv4, ports: [{port: 80}], endpoints: [{addresses: [10.1.0.1]}]}
  changes:
  - {addressType: IPv6, endpoints: []}
  - {endpoints: [{addresses: [10.1.0.2]}]}
- object: {apiVersion: networking.k8s.io/v1, kind: Ingress, spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}}
  changes:
  - {spec: {defaultBackend: {service: {name: a, port: {number: 81}}}}}
- object: {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, spec: {podSelector: {}}}
  changes:
  - {spec: {egress: [{ports: [{port: 80}]}]}}
- object: {apiVersion: policy/v1, kind: PodDisruptionBudget, spec: {minAvailable: 1, selector: {matchLabels: {a: b}}}}
  changes: [*selector, {spec: {maxUnavailable: 1}}]
- object: {apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/a}
  changes:
  - {provisioner: example.com/b, parameters: {a: b}, reclaimPolicy: Retain, volumeBindingMode: WaitForFirstConsumer}
  - {allowVolumeExpansion: true}
- object: {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, rules: &rules [{apiGroups: [""], resources: [pods], verbs: [get]}]}
  changes: &ruleChanges
  - {rules: [{apiGroups: [""], resources: [pods], verbs: [list]}]}
- object: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, rules: *rules}
  changes: *ruleChanges
- object: {apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, roleRef: {kind: ClusterRole, name: a}, subjects: [{kind: User, name: a}]}
  changes: &bindingChanges
  - {roleRef: {kind: ClusterRole, name: b}}
  - {subjects: [{kind: ServiceAccount, name: a, namespace: a}]}
- object: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, roleRef: {kind: ClusterRole, name: a}}
  changes: *bindingChanges
# No webhook sees the kinds below, so their nested structs are spelled out. Their rules match nothing.
- object:
    apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
    webhooks: &webhooks
    - {name: a.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: a, name: a}}}
  changes: &webhookChanges
  - webhooks:
    - name: b.example.com
      sideEffects: None
      admissionReviewVersions: [v1]
      clientConfig: {service: {namespace: a, name: a}}
      rules: &nothing [{operations: [CREATE], apiGroups: [absent.example.com], apiVersions: [v1], resources: [absent]}]
      matchConditions: [{name: a, expression: "false"}]
- object: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, webhooks: *webhooks}
  changes: *webhookChanges
- object: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, spec: {matchConstraints: {resourceRules: *nothing}, validations: [{expression: "true"}]}}
  changes:
  - spec:
      paramKind: {apiVersion: v1, kind: ConfigMap}
      matchConstraints: {resourceRules: *nothing, excludeResourceRules: *nothing}
      auditAnnotations: [{key: a, valueExpression: "'a'"}]
      matchConditions: [{name: a, expression: "false"}]
      variables: [{name: a, expression: "1"}]
- object: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, spec: {policyName: absent, validationActions: [Deny]}}
  changes:
  - {spec: {paramRef: {name: a, parameterNotFoundAction: Allow}, matchResources: {resourceRules: *nothing}}}
