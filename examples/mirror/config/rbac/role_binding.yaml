apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mirror
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: mirror
subjects:
  - kind: ServiceAccount
    name: mirror
    namespace: mirror-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mirror
  namespace: mirror-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mirror
subjects:
  - kind: ServiceAccount
    name: mirror
    namespace: mirror-system
