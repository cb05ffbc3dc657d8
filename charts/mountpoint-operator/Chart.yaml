# Generated from config/ by `make bundle`. Do not edit.
apiVersion: v2
appVersion: v0.1.0
description: Makes S3 buckets ordinary Kubernetes volumes.
home: https://github.com/mountpoint-operator/mountpoint-operator
keywords:
- s3
- storage
- csi
- mountpoint
- s3fs
- rclone
kubeVersion: '>=1.31.0-0'
name: mountpoint-operator
version: 0.1.0
