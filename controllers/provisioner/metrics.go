package provisioner

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

// Values of the label "result".
const (
	resultSuccess = "success"
	resultError   = "error"
	// resultRefused is a reclaim that kept the data on purpose.
	resultRefused = "refused"
)

type metrics struct {
	provisions        *prometheus.CounterVec
	provisionDuration prometheus.Histogram
	reclaims          *prometheus.CounterVec
	reclaimedObjects  prometheus.Counter

	usedBytes, objects, capacityBytes *prometheus.GaugeVec
	copyObjects, copyBytes            *prometheus.GaugeVec
}

func newMetrics() *metrics {
	results := func(name, help string, values ...string) *prometheus.CounterVec {
		counter := prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"result"})
		for _, value := range values {
			counter.WithLabelValues(value)
		}
		return counter
	}
	perClaim := func(name, help string) *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"namespace", "persistentvolumeclaim"})
	}
	perCopy := func(name, help string) *prometheus.GaugeVec {
		return prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, []string{"volume", "kind", "namespace", "name", "state"})
	}
	return &metrics{
		provisions: results("mountpoint_provision_total", "Attempts to provision a claim.", resultSuccess, resultError),
		provisionDuration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "mountpoint_provision_duration_seconds", Help: "Time that a successful attempt to provision a claim took.",
			Buckets: []float64{.025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60},
		}),
		reclaims: results("mountpoint_reclaim_total", "Attempts to delete a released volume's data.", resultSuccess, resultError, resultRefused),
		reclaimedObjects: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "mountpoint_reclaimed_objects_total", Help: "Objects, versions, delete markers and unfinished uploads that were deleted.",
		}),
		usedBytes:     perClaim("mountpoint_claim_used_bytes", "Bytes in a provisioned claim's objects at the last count."),
		objects:       perClaim("mountpoint_claim_objects", "Objects of a provisioned claim at the last count."),
		capacityBytes: perClaim("mountpoint_claim_capacity_bytes", "Nominal size of a provisioned claim."),
		copyObjects:   perCopy("mountpoint_copy_objects", "Objects of an unfinished clone, snapshot or restore: done, and the total once it is known."),
		copyBytes:     perCopy("mountpoint_copy_bytes", "Bytes of an unfinished clone, snapshot or restore: done, and the total once it is known."),
	}
}

func (m *metrics) register(registry prometheus.Registerer) error {
	var errs []error
	for _, collector := range []prometheus.Collector{
		m.provisions, m.provisionDuration, m.reclaims, m.reclaimedObjects, m.usedBytes, m.objects, m.capacityBytes, m.copyObjects, m.copyBytes,
	} {
		errs = append(errs, registry.Register(collector))
	}
	return errors.Join(errs...)
}
