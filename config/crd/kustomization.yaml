apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- bases/mountpoint-operator.io_mountpointclusters.yaml
- bases/mountpoint-operator.io_s3mounts.yaml
