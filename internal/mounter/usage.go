package mounter

import (
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// usageInterval is the least time between two reports of usage.
const usageInterval = time.Second

// count adds to the next report of usage. The first call tells the plugin that the engine is counted at all.
func (r *reporter) count(usage protocol.Usage) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.usage != nil {
		r.usage = new(r.usage.Plus(usage))
		return
	}
	r.usage = &usage
	time.AfterFunc(time.Until(r.usageSent.Add(usageInterval)), func() { r.change(func() { r.usageDue = true }) })
}

// takeUsage is for a caller that holds the lock.
func (r *reporter) takeUsage() protocol.Report {
	report := protocol.Report{Usage: r.usage}
	r.usage, r.usageDue, r.usageSent = nil, false, time.Now()
	return report
}
