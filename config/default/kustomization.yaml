# To choose the namespace or the image, make an overlay that sets "namespace" or "images".
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../crd
- ../rbac
- ../manager
