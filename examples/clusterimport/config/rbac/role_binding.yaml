apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: clusterimport
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: clusterimport
subjects:
  - kind: ServiceAccount
    name: clusterimport
    namespace: clusterimport-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: clusterimport
  namespace: clusterimport-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: clusterimport
subjects:
  - kind: ServiceAccount
    name: clusterimport
    namespace: clusterimport-system
