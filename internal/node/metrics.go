package node

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/lifecycle"
)

// failureInvalid is the reason of a request that can never succeed.
const failureInvalid = "InvalidVolume"

type pluginMetrics struct {
	duration prometheus.Histogram
	failures *prometheus.CounterVec
	counters map[lifecycle.Counter]prometheus.Counter
	volumes  *volumeMetrics
	all      []prometheus.Collector
}

func newMetrics(mounts *registry) *pluginMetrics {
	m := &pluginMetrics{
		volumes: newVolumeMetrics(),
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "mountpoint_mount_duration_seconds", Help: "Time from the kubelet's request to the bound volume.",
			Buckets: []float64{.01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120},
		}),
		failures: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "mountpoint_mount_failures_total", Help: "Attempts at a first mount that failed.",
		}, []string{"reason"}),
	}
	repairs := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "mountpoint_repairs_total", Help: "Attempts to replace a dead mount.",
	}, []string{"result"})
	losses := prometheus.NewCounter(prometheus.CounterOpts{
		Name: "mountpoint_upload_losses_total", Help: "Times that written data did not reach the store, or may not have.",
	})
	m.counters = map[lifecycle.Counter]prometheus.Counter{
		lifecycle.MountFailed: m.failures.WithLabelValues(names.ReasonMountFailed), lifecycle.UploadsLost: losses,
		lifecycle.RepairDone: repairs.WithLabelValues("repaired"), lifecycle.RepairFailed: repairs.WithLabelValues("failed"),
		lifecycle.RepairImpossible: repairs.WithLabelValues("impossible"),
	}
	gauge := func(options prometheus.GaugeOpts, match func(lifecycle.Summary) bool) prometheus.Collector {
		return prometheus.NewGaugeFunc(options, func() float64 { return float64(len(mounts.find(match))) })
	}
	m.all = []prometheus.Collector{m.duration, m.failures, repairs, losses, gauge(prometheus.GaugeOpts{
		Name: "mountpoint_node_mounts_holding_uploads", Help: "Mounts on this node that are kept for files that cannot be uploaded.",
	}, func(s lifecycle.Summary) bool { return s.HoldsUploads })}
	for _, counters := range m.volumes.all() {
		m.all = append(m.all, counters)
	}
	// A series that first appears at 1 shows no increase.
	for _, reason := range []string{names.ReasonWaitingForMountPod, failureInvalid} {
		m.failures.WithLabelValues(reason)
	}
	for _, phase := range []v1alpha1.MountPhase{
		v1alpha1.MountPending, v1alpha1.MountFailed, v1alpha1.MountMounted, v1alpha1.MountUnresponsive,
		v1alpha1.MountRepairing, v1alpha1.MountDraining, v1alpha1.MountKept, v1alpha1.MountReleased,
	} {
		m.all = append(m.all, gauge(prometheus.GaugeOpts{
			Name: "mountpoint_node_mounts", Help: "Mounts on this node.", ConstLabels: prometheus.Labels{"phase": string(phase)},
		}, func(s lifecycle.Summary) bool { return s.Phase == phase }))
	}
	return m
}

// Collectors returns the plugin's metrics.
func (p *Plugin) Collectors() []prometheus.Collector { return p.metrics.all }
