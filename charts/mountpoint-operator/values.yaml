# The operator's image, which the driver runs too. What is left empty comes from the image that the
# chart was packaged for.
image:
  repository: ""
  tag: ""
  # Such as sha256:0123...; it replaces the tag.
  digest: ""
  pullPolicy: IfNotPresent

cluster:
  # Create the MountpointCluster. `helm uninstall` then removes the driver too, and refuses while a
  # volume is in use. Turning this off again leaves the MountpointCluster as it is.
  create: false
  # Its spec: see `kubectl explain mountpointcluster.spec`. An empty one is right for AWS.
  spec: {}

# Label the release's namespace as privileged, which the node plugin needs. A namespace that already
# has a Pod Security level keeps it.
labelNamespace: true

# The rest is for the pods of the operator and of the hooks. The driver's pods are set in cluster.spec.

# Such as [{name: my-registry}].
imagePullSecrets: []
# error, info or debug; empty is info.
logLevel: ""
# Further variables, in a container's form. HTTP_PROXY, HTTPS_PROXY and NO_PROXY reach the driver too.
env: []
# These replace the default requests.
resources: {}
# These add to the defaults.
nodeSelector: {}
tolerations: []
podLabels: {}
podAnnotations: {}
affinity: {}
priorityClassName: ""
