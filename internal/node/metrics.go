package node

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// Values of the label "result" of mountpoint_repairs_total.
const (
	repairDone       = "repaired"
	repairFailed     = "failed"
	repairImpossible = "impossible"
)

// failureInvalid is the reason of a request that can never succeed.
const failureInvalid = "InvalidVolume"

type pluginMetrics struct {
	duration prometheus.Histogram
	failures *prometheus.CounterVec
	repairs  *prometheus.CounterVec
	phases   []prometheus.Collector
}

func newMetrics(mounts *registry) *pluginMetrics {
	m := &pluginMetrics{
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "mountpoint_mount_duration_seconds", Help: "Time from the kubelet's request to the bound volume.",
			Buckets: []float64{.01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120},
		}),
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "mountpoint_mount_failures_total", Help: "Attempts at a first mount that failed.",
		}, []string{"reason"}),
		repairs: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "mountpoint_repairs_total", Help: "Attempts to replace a dead mount.",
		}, []string{"result"}),
	}
	// A series that first appears at 1 shows no increase.
	for _, reason := range []string{names.ReasonMountFailed, names.ReasonWaitingForMountPod, failureInvalid} {
		m.failures.WithLabelValues(reason)
	}
	for _, result := range []string{repairDone, repairFailed, repairImpossible} {
		m.repairs.WithLabelValues(result)
	}
	for _, phase := range []v1alpha1.MountPhase{
		v1alpha1.MountPending, v1alpha1.MountFailed, v1alpha1.MountMounted, v1alpha1.MountUnresponsive,
		v1alpha1.MountRepairing, v1alpha1.MountDraining, v1alpha1.MountReleased,
	} {
		m.phases = append(m.phases, prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "mountpoint_node_mounts", Help: "Mounts on this node.", ConstLabels: prometheus.Labels{"phase": string(phase)},
		}, func() float64 { return float64(mounts.count(phase)) }))
	}
	return m
}

// Collectors returns the plugin's metrics.
func (p *Plugin) Collectors() []prometheus.Collector {
	return append([]prometheus.Collector{p.metrics.duration, p.metrics.failures, p.metrics.repairs}, p.metrics.phases...)
}
