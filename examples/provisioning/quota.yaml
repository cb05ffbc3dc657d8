# At most 20 prefixes, and no bucket, for the claims of one namespace.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: s3-claims
spec:
  hard:
    s3.storageclass.storage.k8s.io/persistentvolumeclaims: "20"
    s3-bucket.storageclass.storage.k8s.io/persistentvolumeclaims: "0"
