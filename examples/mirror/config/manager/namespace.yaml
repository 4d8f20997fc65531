apiVersion: v1
kind: Namespace
metadata:
  name: mirror-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
