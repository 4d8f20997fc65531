apiVersion: v1
kind: Namespace
metadata:
  name: eventbus-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
