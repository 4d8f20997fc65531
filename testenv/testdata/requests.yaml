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
