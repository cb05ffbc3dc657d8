package mounter

import (
	"net/url"
	"slices"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store/access"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// engineEnv passes on, of the mount pod's environment, only what an admin sets there for the engines.
func engineEnv(environ []string, s access.Settings, v *volume.Volume) []string {
	env := slices.DeleteFunc(slices.Clone(environ), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !strings.HasPrefix(name, "UNSTABLE_MOUNTPOINT_") && !slices.Contains([]string{"PATH", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR"}, name)
	})
	// On EC2, mount-s3 reads its region and bandwidth there. Its credentials always come from the mounter.
	if s.MetadataDisabled || !v.OnAWS() {
		env = append(env, "AWS_EC2_METADATA_DISABLED=true")
	}
	return env
}

func proxyEnv(s access.Settings, v *volume.Volume) []string {
	var env []string
	for name, value := range map[string]string{"http_proxy": s.Proxy.HTTPProxy, "https_proxy": s.Proxy.HTTPSProxy, "no_proxy": plainNoProxy(s.Proxy.NoProxy, v)} {
		if value != "" {
			env = append(env, name+"="+value)
		}
	}
	return env
}

// guardedEnv sends everything through the guard but metrics, which it would refuse.
func guardedEnv(guard *url.URL, v *volume.Volume) []string {
	env := []string{"http_proxy=" + guard.String(), "https_proxy=" + guard.String()}
	address, _ := v.Options.Get("otlp-endpoint")
	if collector, err := url.Parse(address); err == nil && address != "" {
		// A collector on the store's own host must not take the store out of the guard with it.
		if store, err := url.Parse(v.Endpoint); err == nil && !strings.HasSuffix(strings.ToLower(store.Hostname()), strings.ToLower(collector.Hostname())) {
			env = append(env, "no_proxy="+collector.Hostname())
		}
	}
	return env
}
