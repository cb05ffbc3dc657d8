# The catalog that `make catalog-image` builds. Without OpenShift, OLM's namespace for catalogs is "olm".
apiVersion: operators.coreos.com/v1alpha1
kind: CatalogSource
metadata:
  name: mountpoint-operator
  namespace: openshift-marketplace
spec:
  displayName: Mountpoint Operator
  sourceType: grpc
  image: registry.example.com/mountpoint-operator-catalog:v0.1.0
  grpcPodConfig:
    securityContextConfig: restricted
