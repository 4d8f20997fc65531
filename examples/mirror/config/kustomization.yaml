# The operator installs crd/ itself.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - manager/namespace.yaml
  - rbac/service_account.yaml
  - rbac/role.yaml
  - rbac/role_binding.yaml
  - manager/deployment.yaml
