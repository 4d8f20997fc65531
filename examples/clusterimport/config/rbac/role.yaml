---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: clusterimport
rules:
- apiGroups:
  - ""
  resourceNames:
  - clusterimport-connection
  resources:
  - configmaps
  verbs:
  - create
  - delete
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - list
  - watch
- apiGroups:
  - apiextensions.k8s.io
  resources:
  - customresourcedefinitions
  verbs:
  - create
- apiGroups:
  - apiextensions.k8s.io
  resourceNames:
  - managedclusters.clusterimport.example.com
  resources:
  - customresourcedefinitions
  verbs:
  - get
  - update
- apiGroups:
  - clusterimport.example.com
  resources:
  - managedclusters
  verbs:
  - get
  - list
  - patch
  - watch
- apiGroups:
  - clusterimport.example.com
  resources:
  - managedclusters/status
  verbs:
  - patch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: clusterimport
  namespace: clusterimport-system
rules:
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
  - get
  - update
