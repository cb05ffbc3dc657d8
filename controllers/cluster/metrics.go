package cluster

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
)

// operatorMetrics may be nil, and then records nothing.
type operatorMetrics struct {
	unitReady *prometheus.GaugeVec
	// certificateExpiry has no labels. As a vector it is absent, not zero, while there is no certificate.
	certificateExpiry *prometheus.GaugeVec
}

// RegisterMetrics makes the reconciler report to registry.
func (r *Reconciler) RegisterMetrics(registry prometheus.Registerer) error {
	r.metrics = &operatorMetrics{
		unitReady: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "mountpoint_unit_ready",
			Help: "Whether a unit of the MountpointCluster is ready (1) or not (0).",
		}, []string{"unit"}),
		certificateExpiry: prometheus.NewGaugeVec(prometheus.GaugeOpts{
			Name: "mountpoint_certificate_expiry_timestamp_seconds",
			Help: "When the webhook's serving certificate expires, in seconds since the epoch.",
		}, nil),
	}
	return errors.Join(registry.Register(r.metrics.unitReady), registry.Register(r.metrics.certificateExpiry))
}

func (m *operatorMetrics) record(p *pass) {
	if m == nil {
		return
	}
	for _, unit := range units() {
		var ready float64
		if meta.IsStatusConditionTrue(p.cluster.Status.Conditions, conditionType(unit.getName())) {
			ready = 1
		}
		m.unitReady.WithLabelValues(unit.getName()).Set(ready)
	}
	if p.certificateExpiry.IsZero() {
		m.certificateExpiry.Reset()
	} else {
		m.certificateExpiry.WithLabelValues().Set(float64(p.certificateExpiry.Unix()))
	}
}

func (m *operatorMetrics) reset() {
	if m != nil {
		m.unitReady.Reset()
		m.certificateExpiry.Reset()
	}
}
