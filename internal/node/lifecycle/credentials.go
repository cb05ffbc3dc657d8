package lifecycle

import (
	"reflect"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/credentials"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

const (
	refreshInterval = 10 * time.Second
	// expiryWarning is less than the 12 minutes left when the kubelet renews a token of an hour.
	expiryWarning = 5 * time.Minute
)

// refreshState paces the reading of credentials for a running engine.
type refreshState struct {
	next time.Time
	// err is why the last reading failed. The engine then keeps the credentials that it has.
	err error
}

// request returns the kubelet's best request for this mount. Tokens are bound to a pod, so those
// of a pod that is staying beat those of one that is going.
func (m *Mount) request() credentials.Request {
	if n := len(m.publishes); n > 0 {
		return m.publishes[n-1].Request
	}
	var best *target
	going := func(t *target) bool { return t.leaving || t.workload.Deadline != nil }
	for t := range inOrder(m.targets) {
		if best == nil || going(best) && !going(t) || going(best) == going(t) && t.requested.After(best.requested) {
			best = t
		}
	}
	if best == nil {
		return credentials.Request{}
	}
	return best.request
}

// usesDriverIdentity is false for a volume whose credentials come with the kubelet's request.
func (m *Mount) usesDriverIdentity() bool {
	return m.source.SecretRef == nil && m.source.PodIdentity == nil
}

// canResolve reports whether reading the credentials now would give the right ones.
func (d *decision) canResolve() bool {
	if !d.usesDriverIdentity() {
		return len(d.publishes) > 0 || len(d.targets) > 0
	}
	// The plugin has only the Secret that the spec names now. Its keys must not go to another store.
	was := d.source.S3
	return d.credentials == nil || d.Cluster == nil || d.Cluster.Spec.S3.Endpoint == was.Endpoint ||
		was.CredentialsSecret == "" || was.CredentialsSecret == d.Cluster.Spec.S3.CredentialsSecret
}

// resolve reads the credentials. A mount that was made with another Secret or CA follows the change.
func (d *decision) resolve() Action {
	source := d.source
	if d.Cluster != nil && d.Cluster.Spec.S3.Endpoint == source.S3.Endpoint && (d.credentials != nil || d.inUse()) {
		source.S3.CredentialsSecret, source.S3.CABundle = d.Cluster.Spec.S3.CredentialsSecret, d.Cluster.Spec.S3.CABundle
	}
	return resolve{source, d.request()}
}

func sameCredentials(a, b protocol.Credentials) bool {
	sameExpiry := a.Expires.Equal(b.Expires)
	a.Expires, b.Expires = time.Time{}, time.Time{}
	return sameExpiry && reflect.DeepEqual(a, b)
}

// refreshCredentials reads the credentials again, and sends them to each engine that lacks them.
func (d *decision) refreshCredentials() {
	if d.current() != nil && d.Synced && d.canResolve() && d.await(d.refresh.next) {
		d.do(d.resolve())
	}
	d.renewLease()
	latest := d.forMounter()
	for _, c := range d.connections {
		if p := d.pods[c.pod]; c.state != connDead && d.mounterOf(c) != nil && latest != nil && p.credentials != latest {
			p.credentials = latest
			d.do(send{p.session, protocol.Request{Credentials: latest}})
		}
	}
}
