# A class written by hand, with keys per tenant. Both Secrets are in the operator's namespace,
# so tenants cannot read them, and they outlive a tenant's namespace.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: s3-tenant
provisioner: s3.csi.aws.com
allowVolumeExpansion: true
parameters:
  bucket: my-cluster-volumes
  prefixTemplate: ${pvc.namespace}/${pv.name}
  namespaceSelector: example.com/tenant
  # Makes and deletes every tenant's prefixes.
  csi.storage.k8s.io/provisioner-secret-name: s3-provisioner
  csi.storage.k8s.io/provisioner-secret-namespace: mountpoint-system
  # Mounts them. Limit these keys to the prefix NAMESPACE/.
  csi.storage.k8s.io/node-publish-secret-name: s3-tenant-${pvc.namespace}
  csi.storage.k8s.io/node-publish-secret-namespace: mountpoint-system
