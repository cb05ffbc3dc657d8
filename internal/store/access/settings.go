// Package access is how a node reaches a volume's store: through which proxy, trusting which CAs, and with
// which keys. A mounter uses it to exchange its token, and the node plugin to lease keys for a mounter.
package access

import (
	"cmp"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// Settings join the mount pod's environment, the node plugin's and the volume's own, later ones winning.
type Settings struct {
	Proxy httpproxy.Config
	// BucketRegion and STSRegion are empty when nobody has named them.
	BucketRegion, STSRegion string
	// HomeRegion is the cluster's on AWS, if the operator knows it.
	HomeRegion       string
	MetadataDisabled bool

	metadataEndpoint, stsEndpoint string
}

// NewSettings takes nil for a volume that is invalid.
func NewSettings(environ []string, fromPlugin map[string]string, v *volume.Volume) Settings {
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
	s := Settings{
		Proxy:            httpproxy.Config{HTTPProxy: get("HTTP_PROXY"), HTTPSProxy: get("HTTPS_PROXY"), NoProxy: get("NO_PROXY")},
		MetadataDisabled: disables(own["AWS_EC2_METADATA_DISABLED"]) || disables(fromPlugin["AWS_EC2_METADATA_DISABLED"]),
		HomeRegion:       get(names.EnvHomeRegion),
		metadataEndpoint: get("AWS_EC2_METADATA_SERVICE_ENDPOINT"),
	}
	if v == nil {
		return s
	}
	s.Proxy.HTTPSProxy, s.Proxy.NoProxy = cmp.Or(v.HTTPSProxy, s.Proxy.HTTPSProxy), cmp.Or(v.NoProxy, s.Proxy.NoProxy)
	s.stsEndpoint, s.STSRegion = v.STSEndpoint, cmp.Or(v.STSRegion, v.Region, get("AWS_REGION"), get("AWS_DEFAULT_REGION"))
	s.BucketRegion = cmp.Or(v.Region, get("AWS_REGION"))
	if v.PodIdentity {
		// As under AWS's driver.
		s.BucketRegion = cmp.Or(v.Region, s.STSRegion)
	}
	return s
}
