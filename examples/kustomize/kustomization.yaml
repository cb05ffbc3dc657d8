# An overlay that chooses the namespace and the image. Outside a checkout, the resource is a git URL:
# https://github.com/mountpoint-operator/mountpoint-operator//config/default?ref=main
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../../config/default
namespace: s3-storage
images:
- name: mountpoint-operator
  newName: registry.example.com/mountpoint-operator
  newTag: v0.1.0
