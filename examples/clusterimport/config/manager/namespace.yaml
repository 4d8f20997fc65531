apiVersion: v1
kind: Namespace
metadata:
  name: clusterimport-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
