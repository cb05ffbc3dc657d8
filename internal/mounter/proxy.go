package mounter

import (
	"cmp"
	"net"
	"net/url"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// storeURL stands for all of Amazon S3's hosts if the volume has no endpoint.
func storeURL(v *volume.Volume) (*url.URL, error) {
	return url.Parse(cmp.Or(v.Endpoint, "https://s3.amazonaws.com"))
}

// engineMisreadsProxy reports whether the way to the store leads through a proxy that only the guard can use.
// mount-s3 does not decode a password, has no default port, and knows no SOCKS.
func (s *session) engineMisreadsProxy() bool {
	endpoint, err := storeURL(s.volume)
	if err != nil || !volume.Traits(s.volume.Engine).NeedsGuard || s.volume.Options.Has("bind") {
		return false
	}
	via, _ := s.network.Proxy(endpoint)
	if via == nil {
		return false
	}
	written := s.network.Settings.Proxy.HTTPProxy
	if endpoint.Scheme == "https" {
		written = s.network.Settings.Proxy.HTTPSProxy
	}
	return strings.Contains(written, "%") || via.Port() == "" || strings.HasPrefix(via.Scheme, "socks")
}

// plainNoProxy rewrites the entries that mount-s3 would not match: "*.example.com", and one with the store's port.
func plainNoProxy(list string, v *volume.Volume) string {
	endpoint, err := storeURL(v)
	if err != nil {
		return list
	}
	storePort := cmp.Or(endpoint.Port(), map[string]string{"http": "80", "https": "443"}[endpoint.Scheme])
	entries := strings.Split(list, ",")
	for i, entry := range entries {
		entry = strings.TrimSpace(entry)
		if host, port, err := net.SplitHostPort(entry); err == nil && port == storePort {
			entry = host
		}
		if strings.HasPrefix(entry, "*.") {
			entry = entry[1:]
		}
		entries[i] = entry
	}
	return strings.Join(entries, ",")
}
