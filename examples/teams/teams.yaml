# Two teams, each with a namespace that may use the classes, and a share of the bucket.
apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  labels:
    example.com/team: a
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: s3
  namespace: team-a
spec:
  hard:
    s3-teams.storageclass.storage.k8s.io/requests.storage: 100Gi
    s3-teams.storageclass.storage.k8s.io/persistentvolumeclaims: "10"
    s3-existing.storageclass.storage.k8s.io/persistentvolumeclaims: "10"
---
apiVersion: v1
kind: Namespace
metadata:
  name: team-b
  labels:
    example.com/team: b
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: s3
  namespace: team-b
spec:
  hard:
    s3-teams.storageclass.storage.k8s.io/requests.storage: 20Gi
    s3-teams.storageclass.storage.k8s.io/persistentvolumeclaims: "10"
    s3-existing.storageclass.storage.k8s.io/persistentvolumeclaims: "10"
