package lifecycle

import (
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// leaseState is for a volume with roleArn or scopeCredentials. Its credentials stay with the plugin, which
// leases short-lived keys with them for the mount pods.
type leaseState struct {
	// granted are the latest keys. A failure to renew them leaves them in place.
	granted *protocol.Credentials
	// from are the credentials of the latest request, and next is when the one after it is due.
	from   *protocol.Credentials
	next   time.Time
	asking bool
	// err is why the latest request failed. spent is true once a start has gone by that request, so that the next try asks again.
	err   error
	spent bool
}

// forMounter returns the only credentials that may be sent to a mount pod, or nil if there are none yet.
func (m *Mount) forMounter() *protocol.Credentials {
	if m.leases || m.lease.granted != nil {
		return m.lease.granted
	}
	return m.credentials
}

func (d *decision) leaseHolds() bool {
	return d.lease.granted != nil && !d.await(d.lease.granted.Keys.Expires)
}

// leaseOutdated reports whether the credentials have changed since the latest request. Revoked keys can take their
// leases with them. A new token counts only after a failure, since each workload brings one of its own.
func (m *Mount) leaseOutdated() bool {
	if m.lease.from == nil || m.lease.err != nil {
		return m.lease.from != m.credentials
	}
	was, now := *m.lease.from, *m.credentials
	was.WebIdentity, was.Container, was.Expires = now.WebIdentity, now.Container, now.Expires
	return !sameCredentials(was, now)
}

func (d *decision) askForLease() {
	d.lease.from, d.lease.asking = d.credentials, true
	d.do(lease{d.source, d.credentials})
}

// renewLease also serves a mount that has no workload left, and so no fresh credentials: it may have files to send.
func (d *decision) renewLease() {
	if d.leases && d.credentials != nil && len(d.connections) > 0 && !d.lease.asking && (d.leaseOutdated() || d.await(d.lease.next)) {
		d.askForLease()
	}
}

// awaitLease reports whether there are keys for a new engine in p. If not, it asks for them, or fails the start.
func (d *decision) awaitLease(p *pod, state connState) bool {
	switch l := &d.lease; {
	case !d.leases, d.leaseHolds() && d.current() != nil: // A repair or a move needs no STS.
		return true
	case l.asking:
	case d.leaseOutdated(), l.spent, l.err == nil && !d.leaseHolds():
		d.askForLease()
	default:
		if l.spent = true; l.err == nil {
			return true
		}
		d.startFailed(p, state, l.err)
	}
	return false
}

// leasePending is true while a mount whose keys have run out, as a kept one's can, may be about to get new ones.
func (d *decision) leasePending() bool { return d.lease.asking && !d.leaseHolds() }

func (d *decision) leaseTrouble() problem.Problem {
	words := "has no valid keys, so it cannot reach the store until it gets new ones"
	if d.leaseHolds() {
		words = "works until " + d.lease.granted.Keys.Expires.UTC().Format(time.RFC3339) + ", when its keys end, and cannot renew them"
	}
	return startTrouble(names.ReasonCredentialsProblem, words, d.lease.err)
}

type lease struct {
	source v1alpha1.MountSource
	from   *protocol.Credentials
}

func (a lease) perform(l *Loop) Event {
	l.Apart(func() Event {
		granted, err := l.Cluster.Lease(a.source, *a.from)
		return leased{a.from, granted, err}
	})
	return nil
}

type leased struct {
	from    *protocol.Credentials
	granted protocol.Credentials
	err     error
}

func (e leased) apply(d *decision) {
	l := &d.lease
	if e.from != l.from {
		return // The mount has ended since.
	}
	l.asking, l.err, l.spent, l.next = false, e.err, false, d.now.Add(refreshInterval)
	if e.err == nil {
		l.granted, l.next = &e.granted, d.now.Add(max(e.granted.Keys.Expires.Sub(d.now)/2, time.Second))
	}
	// Each lease says it again, which reaches the workloads that have come since.
	if e.granted.Warning != "" {
		d.warn(problem.Read(names.ReasonVolumeWarning, e.granted.Warning, ""))
	}
}
