package node

import (
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/lifecycle"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// usageRetention is how long a volume's series outlast its last mount, so that their last values are scraped.
const usageRetention = 10 * time.Minute

// volumeLabel is one text for all inline volumes, as their names are for any pod's author to choose.
func volumeLabel(mount lifecycle.Summary) string {
	if mount.Inline {
		return "(inline)"
	}
	return mount.Volume
}

// volumeMetrics count what the mounters report, for each volume. A mounter chooses no label and adds no series.
type volumeMetrics struct {
	requests, errors, answers, wait, bytes, reads, hits *prometheus.CounterVec

	lock sync.Mutex
	// reporters counts the conversations in which each volume has been reported. ended is when that fell to zero.
	reporters map[string]int
	ended     map[string]time.Time
}

func newVolumeMetrics() *volumeMetrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, append([]string{"volume"}, labels...))
	}
	return &volumeMetrics{
		requests: counter("mountpoint_volume_requests_total", "Requests to the store. Each try counts.", "operation"),
		errors:   counter("mountpoint_volume_request_errors_total", "Requests that got no answer, or an error other than 404.", "operation"),
		answers:  counter("mountpoint_volume_answers_total", "Requests whose answer has begun.", "operation"),
		wait:     counter("mountpoint_volume_first_byte_seconds_total", "The sum of the times until those answers began.", "operation"),
		bytes:    counter("mountpoint_volume_bytes_total", "Bytes of objects received from the store, or sent to it.", "direction"),
		reads:    counter("mountpoint_volume_reads_total", "The kernel's requests to read from a file."),
		hits:     counter("mountpoint_volume_cache_hits_total", "Those that the volume's cache has served whole."),

		reporters: map[string]int{}, ended: map[string]time.Time{},
	}
}

func (m *volumeMetrics) all() []*prometheus.CounterVec {
	return []*prometheus.CounterVec{m.requests, m.errors, m.answers, m.wait, m.bytes, m.reads, m.hits}
}

// add touches every series, as one that first appears above zero shows no increase.
func (m *volumeMetrics) add(volume string, usage protocol.Usage) {
	for _, operation := range protocol.Operations() {
		calls, label := usage.Calls[operation], string(operation)
		m.requests.WithLabelValues(volume, label).Add(float64(calls.Requests))
		m.errors.WithLabelValues(volume, label).Add(float64(calls.Errors))
		m.answers.WithLabelValues(volume, label).Add(float64(calls.Answers))
		m.wait.WithLabelValues(volume, label).Add(calls.Wait.Seconds())
	}
	m.bytes.WithLabelValues(volume, "received").Add(float64(usage.Received))
	m.bytes.WithLabelValues(volume, "sent").Add(float64(usage.Sent))
	m.reads.WithLabelValues(volume).Add(float64(usage.Reads))
	m.hits.WithLabelValues(volume).Add(float64(usage.CacheHits))
}

// hold keeps a volume's series until a while after release is called.
func (m *volumeMetrics) hold(volume string) (release func()) {
	m.lock.Lock()
	defer m.lock.Unlock()
	m.reporters[volume]++
	delete(m.ended, volume)
	return func() {
		m.lock.Lock()
		defer m.lock.Unlock()
		if m.reporters[volume]--; m.reporters[volume] == 0 {
			delete(m.reporters, volume)
			m.ended[volume] = time.Now()
			time.AfterFunc(usageRetention, func() { m.expire(time.Now()) })
		}
	}
}

func (m *volumeMetrics) expire(now time.Time) {
	m.lock.Lock()
	defer m.lock.Unlock()
	maps.DeleteFunc(m.ended, func(volume string, ended time.Time) bool {
		if now.Sub(ended) < usageRetention {
			return false
		}
		for _, counters := range m.all() {
			counters.DeletePartialMatch(prometheus.Labels{"volume": volume})
		}
		return true
	})
}
