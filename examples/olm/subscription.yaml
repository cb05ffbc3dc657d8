apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata:
  name: mountpoint-operator
  namespace: mountpoint-system
spec:
  name: mountpoint-operator
  channel: stable
  source: mountpoint-operator
  sourceNamespace: openshift-marketplace
  # On a cluster that uses AWS STS, name the driver's role:
  # config:
  #   env:
  #   - {name: ROLEARN, value: "arn:aws:iam::111122223333:role/mountpoint"}
