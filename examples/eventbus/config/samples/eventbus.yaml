apiVersion: eventbus.example.com/v1alpha1
kind: EventBus
metadata: {name: orders}
spec: {native: {replicas: 1}}
---
apiVersion: eventbus.example.com/v1alpha1
kind: Subscriber
metadata: {name: billing}
spec: {eventBus: orders}
