package provisioner

import (
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// lastProgress is the key under which the reporter remembers a copy's last event.
type lastProgress types.UID

type reported struct {
	at   time.Time
	done store.Usage
}

// showProgress sets a copy's metrics, and sends an event when one is due. An object gets only so many
// events, so the pause between them grows with the copy's age. A copy that ends or fails does not wait for that.
func (p *provisioner) showProgress(job copyJob, from *origin, started time.Time, tally store.Tally) {
	set := func(state string, usage store.Usage) {
		labels := []string{job.target.Name, job.kind, job.owner.GetNamespace(), job.owner.GetName(), state}
		p.metrics.copyObjects.WithLabelValues(labels...).Set(float64(usage.Objects))
		p.metrics.copyBytes.WithLabelValues(labels...).Set(float64(usage.Bytes))
	}
	set("done", tally.Done)
	text := fmt.Sprintf("%d objects and %s so far", tally.Done.Objects, volume.FormatBytes(tally.Done.Bytes))
	if total := tally.Total; total != nil {
		set("total", *total)
		text = fmt.Sprintf("%d of %d objects, %s of %s", tally.Done.Objects, total.Objects, volume.FormatBytes(tally.Done.Bytes), volume.FormatBytes(total.Bytes))
	}
	key := lastProgress(job.owner.GetUID())
	cached, known := p.events.recent.Get(key)
	last, _ := cached.(reported)
	// After a failure, the first advance is news. Without an advance, the failure stays the last word.
	failed := p.events.hasSent(job.owner, job.failureReason())
	advanced := tally.Done.Objects > last.done.Objects || tally.Done.Bytes > last.done.Bytes
	whole := tally.Total != nil && *tally.Total == tally.Done
	due := failed || whole || tally.Failed || time.Since(last.at) >= min(last.at.Sub(started), reminderPeriod)
	if known && (!advanced || !due) {
		return
	}
	p.events.forget(job.owner, job.failureReason())
	p.events.recent.Add(key, reported{time.Now(), tally.Done}, time.Hour)
	p.events.normal(job.owner, names.ReasonCopying, fmt.Sprintf("copying %s: %s", from, text))
}

func (j copyJob) failureReason() string {
	if j.kind == kindClaim {
		return ReasonProvisioningFailed
	}
	return ReasonSnapshotFailed
}

func (m *metrics) forgetCopy(volumeName string) {
	m.copyObjects.DeletePartialMatch(prometheus.Labels{"volume": volumeName})
	m.copyBytes.DeletePartialMatch(prometheus.Labels{"volume": volumeName})
}
