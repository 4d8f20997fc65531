# Requests that depend on each other. Each script has a namespace of its name, for which ~ stands.
# A script deletes the default classes that it creates.
graceful-deletion:
- {do: POST /api/v1/~/pods, body: &pod {metadata: {name: a, labels: {a: b}}, spec: {containers: [{name: a, image: "a:1"}]}}}
- {do: DELETE /api/v1/~/pods/a}
- {do: GET /api/v1/~/pods/a, code: 404}
- {do: POST /api/v1/~/pods, body: *pod}
- {do: POST /api/v1/~/pods/a/binding, body: {metadata: {name: a, uid: other}, target: {name: node}}, code: 409}
- &bind {do: POST /api/v1/~/pods/a/binding, body: {metadata: {name: a, annotations: {a: b}}, target: {name: node}}}
- {<<: *bind, code: 409, shows: already assigned}
- {do: GET /api/v1/~/pods/a, shows: PodScheduled}
- {do: DELETE /api/v1/~/pods/a, shows: '"deletionGracePeriodSeconds":30'}
- {do: "DELETE /api/v1/~/pods/a?gracePeriodSeconds=20", shows: '"deletionGracePeriodSeconds":20'}
- {do: "DELETE /api/v1/~/pods/a?gracePeriodSeconds=0"}
- {do: GET /api/v1/~/pods/a, code: 404}
- {do: POST /api/v1/~/pods, body: *pod}
- *bind
- {do: PATCH /api/v1/~/pods/a/status, body: {status: {phase: Failed}}}
- {do: DELETE /api/v1/~/pods/a}
- {do: GET /api/v1/~/pods/a, code: 404}
eviction:
- {do: POST /api/v1/~/pods/a/eviction, body: &eviction {apiVersion: policy/v1, kind: Eviction, metadata: {name: a}}, code: 404}
- {do: POST /apis/policy/v1/~/poddisruptionbudgets, body: {metadata: {name: a}, spec: &budget {minAvailable: 1, selector: {matchLabels: {a: b}}}}}
- {do: POST /api/v1/~/pods, body: *pod}
- &evict {do: POST /api/v1/~/pods/a/eviction, body: *eviction} # a pending Pod needs no budget
- {do: POST /api/v1/~/pods, body: *pod}
- *bind
- {do: PATCH /api/v1/~/pods/a/status, body: {status: {phase: Running}}}
- {<<: *evict, code: 429, shows: still being processed}
- {do: PATCH /apis/policy/v1/~/poddisruptionbudgets/a/status, body: {status: {observedGeneration: 1, currentHealthy: 1, desiredHealthy: 1}}}
- {do: "POST /api/v1/~/pods/a/eviction?dryRun=All", body: *eviction} # nor does one that is not ready
- {do: PATCH /api/v1/~/pods/a/status, body: {status: {conditions: [{type: Ready, status: "True"}]}}}
- {<<: *evict, code: 429, shows: needs 1 healthy pods and has 1 currently}
- {do: PATCH /apis/policy/v1/~/poddisruptionbudgets/a/status, body: {status: {currentHealthy: 2, disruptionsAllowed: 1}}}
- {do: POST /apis/policy/v1/~/poddisruptionbudgets, body: {metadata: {name: b}, spec: *budget}}
- {<<: *evict, code: 500, shows: more than one}
- {do: DELETE /apis/policy/v1/~/poddisruptionbudgets/b}
- {do: "POST /api/v1/~/pods/a/eviction?dryRun=All", body: *eviction}
- *evict
- {do: GET /api/v1/~/pods/a, shows: EvictionByEvictionAPI}
- {do: GET /apis/policy/v1/~/poddisruptionbudgets/a, shows: '"disruptionsAllowed":0'}
- *evict # nor one that is being deleted
claims:
- do: POST /apis/storage.k8s.io/v1/storageclasses
  body: {metadata: {name: first, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}, provisioner: example.com/a}
- do: POST /api/v1/~/persistentvolumeclaims?dryRun=All
  body: &claim {metadata: {name: a}, spec: {accessModes: [ReadWriteOnce], volumeName: a, resources: {requests: {storage: 2Gi}}}}
  shows: '"storageClassName":"first"'
- {do: POST /api/v1/~/persistentvolumeclaims, body: *claim}
- &grow {do: PATCH /api/v1/~/persistentvolumeclaims/a, body: {spec: {resources: {requests: {storage: 4Gi}}}}, code: 422}
- {do: PATCH /api/v1/~/persistentvolumeclaims/a/status, body: {status: {phase: Bound, capacity: {storage: 2Gi}}}}
- {<<: *grow, code: 403, shows: must support resize}
- {do: PATCH /api/v1/~/persistentvolumeclaims/a, body: {spec: {resources: {requests: {storage: 1Gi}}}}, code: 422, shows: less than status.capacity}
- {do: PATCH /apis/storage.k8s.io/v1/storageclasses/first, body: {allowVolumeExpansion: true}}
- {<<: *grow, do: "PATCH /api/v1/~/persistentvolumeclaims/a?dryRun=All", code: 0}
- {<<: *grow, code: 0}
- {do: PATCH /api/v1/~/persistentvolumeclaims/a, body: {spec: {resources: {requests: {storage: 3Gi}}}}} # it has not grown yet
- {do: DELETE /apis/storage.k8s.io/v1/storageclasses/first}
classes:
- do: POST /api/v1/~/pods
  body: {metadata: {name: a}, spec: {priorityClassName: absent, containers: [{name: a, image: "a:1"}]}}
  code: 403
- {do: POST /apis/scheduling.k8s.io/v1/priorityclasses, body: {metadata: {name: usual}, value: 7, globalDefault: true}}
- {do: "POST /api/v1/~/pods?dryRun=All", body: *pod, shows: '"priority":7'}
- {do: DELETE /apis/scheduling.k8s.io/v1/priorityclasses/usual}
- {do: "POST /api/v1/~/pods?dryRun=All", body: *pod, shows: '"priority":0'}
- do: POST /apis/networking.k8s.io/v1/ingressclasses
  body: {metadata: {name: usual, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}, spec: {controller: example.com/a}}
- do: POST /apis/networking.k8s.io/v1/~/ingresses?dryRun=All
  body: {metadata: {name: a}, spec: {defaultBackend: {service: {name: a, port: {number: 80}}}}}
  shows: '"ingressClassName":"usual"'
- {do: DELETE /apis/networking.k8s.io/v1/ingressclasses/usual}
addresses:
- {do: GET /api/v1/namespaces/default/services/kubernetes}
- {do: POST /api/v1/~/services, body: {metadata: {name: a}, spec: &port {type: NodePort, ports: [{port: 80, nodePort: 30050}]}}}
- &second {do: POST /api/v1/~/services, body: {metadata: {name: b}, spec: *port}, code: 422, shows: already allocated}
- {do: "DELETE /api/v1/~/services/a?dryRun=All"}
- {do: "PATCH /api/v1/~/services/a?dryRun=All", body: {spec: {type: ClusterIP}}}
- {do: PATCH /api/v1/~/services/a, body: {spec: {type: ClusterIP, clusterIP: None}}, code: 422}
- *second
- {do: PATCH /api/v1/~/services/a, body: {spec: {type: ClusterIP}}}
- {<<: *second, code: 0, shows: ""}
- {do: PATCH /api/v1/~/services/a, body: {spec: *port}, code: 422}
- {do: DELETE /api/v1/~/services/b}
- {do: PATCH /api/v1/~/services/a, body: {spec: *port}}
- {do: POST /api/v1/~/services, body: {metadata: {name: c}, spec: {clusterIP: 10.0.0.1, ports: [{port: 80}]}}, code: 422, shows: already allocated}
- {do: POST /api/v1/~/services, body: {metadata: {name: c}, spec: {ports: [{name: a, port: 80}, {name: b, port: 80}]}}, code: 422}
- {do: POST /api/v1/~/services, body: {metadata: {name: c}, spec: {type: NodePort, ports: [{port: 80, nodePort: 80}]}}, code: 422, shows: valid range}
required-fields:
- {do: POST /api/v1/~/pods, body: {metadata: {name: a}}, code: 422, shows: spec.containers}
- {do: POST /apis/apps/v1/~/deployments, body: {metadata: {name: a}}, code: 422, shows: spec.selector}
- {do: POST /apis/batch/v1/~/jobs, body: {metadata: {name: a}, spec: {template: *pod}}, code: 422, shows: restartPolicy}
- do: POST /apis/batch/v1/~/jobs
  body:
    metadata: {name: a}
    spec: &own {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {restartPolicy: Never, containers: [{name: a, image: "a:1"}]}}}
  code: 422
  shows: not auto-generated
- {do: POST /apis/batch/v1/~/jobs, body: {metadata: {name: a}, spec: {<<: *own, manualSelector: true}}}
autoscalers:
- do: POST /apis/autoscaling/v1/~/horizontalpodautoscalers
  body: {metadata: {name: a}, spec: {maxReplicas: 2, targetCPUUtilizationPercentage: 50, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: a}}}
- {do: GET /apis/autoscaling/v2/~/horizontalpodautoscalers/a, shows: '"averageUtilization":50'}
- do: PATCH /apis/autoscaling/v2/~/horizontalpodautoscalers/a
  body: {spec: {behavior: {}, metrics: [{type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}]}}
- {do: PATCH /apis/autoscaling/v1/~/horizontalpodautoscalers/a, body: {spec: {targetCPUUtilizationPercentage: 60}}}
- {do: PATCH /apis/autoscaling/v1/~/horizontalpodautoscalers/a/status, body: {status: {currentCPUUtilizationPercentage: 10}}}
- {do: GET /apis/autoscaling/v2/~/horizontalpodautoscalers/a, shows: 1Gi}
- {do: GET /apis/autoscaling/v1/~/horizontalpodautoscalers, shows: '"targetCPUUtilizationPercentage":60'}
