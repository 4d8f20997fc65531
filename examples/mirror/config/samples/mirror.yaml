apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {mirror.example.com/accept: "true"}
---
apiVersion: v1
kind: Namespace
metadata:
  name: office
  labels: {mirror.example.com/accept: "true"}
---
apiVersion: v1
kind: Secret
metadata:
  name: login
  labels: {mirror.example.com/share: "true"}
stringData: {password: not-a-real-password}
---
apiVersion: v1
kind: Secret
metadata:
  name: licence
  labels: {mirror.example.com/share: "true"}
stringData: {key: not-a-real-key}
---
apiVersion: mirror.example.com/v1alpha1
kind: Mirror
metadata: {name: shared}
spec: {secretName: login, namespaces: [shop]}
