apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
# The emulated processor is slow, so the operator and the controller go to another node.
registerWithTaints: [{key: emulated, effect: PreferNoSchedule}]
runtimeRequestTimeout: 10m
resolvConf: ""
clusterDNS: [127.0.0.1]
# With nothing to evict for, the kubelet does not keep measuring its pods.
evictionHard: {}
localStorageCapacityIsolation: false
volumeStatsAggPeriod: 1h
imageGCHighThresholdPercent: 100
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
