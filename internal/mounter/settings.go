package mounter

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// settings joins the mount pod's environment, the node plugin's and the volume's own, later ones winning.
type settings struct {
	proxy httpproxy.Config
	// bucketRegion and stsRegion are empty when nobody has named them.
	bucketRegion, stsRegion string
	// homeRegion is the cluster's on AWS, if the operator knows it.
	homeRegion       string
	metadataDisabled bool
	metadataEndpoint string
	// inherited is what an admin has set on mount pods for the engines.
	inherited []string
}

func newSettings(environ []string, fromPlugin map[string]string, v *volume.Volume) settings {
	own := map[string]string{}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		own[name] = value
	}
	get := func(name string) string {
		lower := strings.ToLower(name)
		return cmp.Or(fromPlugin[lower], fromPlugin[name], own[lower], own[name])
	}
	disables := func(value string) bool { return value != "" && !strings.EqualFold(value, "false") }
	s := settings{
		proxy:            httpproxy.Config{HTTPProxy: get("HTTP_PROXY"), HTTPSProxy: get("HTTPS_PROXY"), NoProxy: get("NO_PROXY")},
		metadataDisabled: disables(own["AWS_EC2_METADATA_DISABLED"]) || disables(fromPlugin["AWS_EC2_METADATA_DISABLED"]),
		homeRegion:       get(names.EnvHomeRegion),
		metadataEndpoint: get("AWS_EC2_METADATA_SERVICE_ENDPOINT"),
	}
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if strings.HasPrefix(name, "UNSTABLE_MOUNTPOINT_") || slices.Contains([]string{"PATH", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR"}, name) {
			s.inherited = append(s.inherited, name+"="+own[name])
		}
	}
	if v == nil {
		return s
	}
	s.proxy.HTTPSProxy, s.proxy.NoProxy = cmp.Or(v.HTTPSProxy, s.proxy.HTTPSProxy), cmp.Or(v.NoProxy, s.proxy.NoProxy)
	s.stsRegion = cmp.Or(v.STSRegion, v.Region, get("AWS_REGION"), get("AWS_DEFAULT_REGION"))
	s.bucketRegion = cmp.Or(v.Region, get("AWS_REGION"))
	if v.PodIdentity {
		// As under AWS's driver.
		s.bucketRegion = cmp.Or(v.Region, s.stsRegion)
	}
	return s
}

func (s settings) engineEnv(v *volume.Volume) []string {
	env := slices.Clone(s.inherited)
	// On EC2, mount-s3 reads its region and bandwidth there. Its credentials always come from the mounter.
	if s.metadataDisabled || !v.OnAWS() {
		env = append(env, "AWS_EC2_METADATA_DISABLED=true")
	}
	return env
}

func (s settings) proxyEnv() []string {
	var env []string
	for name, value := range map[string]string{"http_proxy": s.proxy.HTTPProxy, "https_proxy": s.proxy.HTTPSProxy, "no_proxy": s.proxy.NoProxy} {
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
