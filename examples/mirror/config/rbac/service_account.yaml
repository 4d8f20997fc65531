apiVersion: v1
kind: ServiceAccount
metadata:
  name: mirror
  namespace: mirror-system
