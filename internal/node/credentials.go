package node

import (
	"reflect"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/credentials"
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
func (m *mount) request() credentials.Request {
	if n := len(m.publishes); n > 0 {
		return m.publishes[n-1].credentials
	}
	var best *target
	going := func(t *target) bool { return t.Leaving || t.Workload.Deadline != nil }
	for _, t := range m.Targets {
		if best == nil || going(best) && !going(t) || going(best) == going(t) && t.Requested.After(best.Requested) {
			best = t
		}
	}
	if best == nil {
		return credentials.Request{}
	}
	return best.Request
}

func (m *mount) resolveCredentials() error {
	source := m.Source
	// The plugin has only the Secret and CA that the spec names now. A mount that was made with
	// others follows the change, unless that would send the keys to another store.
	if cluster := m.plugin.api.cluster(); cluster != nil && m.Credentials != nil {
		if now := cluster.Spec.S3; now.Endpoint == source.S3.Endpoint {
			source.S3.CredentialsSecret, source.S3.CABundle = now.CredentialsSecret, now.CABundle
		} else if source.SecretRef == nil && source.PodIdentity == nil && source.S3.CredentialsSecret != "" && source.S3.CredentialsSecret != now.CredentialsSecret {
			return nil
		}
	}
	resolved, err := m.plugin.credentials.Resolve(source, m.request())
	if err != nil {
		return err
	}
	if m.Credentials == nil || !sameCredentials(*m.Credentials, resolved) {
		m.Credentials, m.unsaved = &resolved, true
	}
	return nil
}

func sameCredentials(a, b protocol.Credentials) bool {
	sameExpiry := a.Expires.Equal(b.Expires)
	a.Expires, b.Expires = time.Time{}, time.Time{}
	return sameExpiry && reflect.DeepEqual(a, b)
}

// refreshCredentials reads the credentials again, and sends them to each engine that lacks them.
func (m *mount) refreshCredentials() {
	if m.Current == nil {
		m.refresh = refreshState{}
		return
	}
	if len(m.Targets) > 0 && m.plugin.api.synced.Load() && m.due(m.refresh.next) {
		m.refresh = refreshState{next: m.now.Add(refreshInterval), err: m.resolveCredentials()}
		m.wakeAt(m.refresh.next)
	}
	for _, c := range m.connections() {
		if s := m.session(c.Pod); c.alive() && m.report(c) != nil && m.Credentials != nil && s.credentials != m.Credentials {
			s.credentials = m.Credentials
			s.send(protocol.Request{Credentials: m.Credentials}, nil)
		}
	}
}
