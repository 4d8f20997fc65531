apiVersion: v1
kind: ServiceAccount
metadata:
  name: eventbus
  namespace: eventbus-system
