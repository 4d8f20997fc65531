apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: eventbus
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: eventbus
subjects:
  - kind: ServiceAccount
    name: eventbus
    namespace: eventbus-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: eventbus
  namespace: eventbus-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: eventbus
subjects:
  - kind: ServiceAccount
    name: eventbus
    namespace: eventbus-system
