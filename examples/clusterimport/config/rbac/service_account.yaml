apiVersion: v1
kind: ServiceAccount
metadata:
  name: clusterimport
  namespace: clusterimport-system
