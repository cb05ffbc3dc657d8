package mounter

import (
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// fixFor gives the fix for a failed probe. It knows the causes that lie before the store, which the store's own answer hides.
func fixFor(failure *store.Error, v *volume.Volume) string {
	if failure.Status == http.StatusProxyAuthRequired || strings.Contains(failure.Cause, http.StatusText(http.StatusProxyAuthRequired)) {
		return "correct the user and password in the proxy's address, where a character such as @ is written %40"
	}
	endpoint, err := url.Parse(v.Endpoint)
	switch {
	case err != nil:
	case path.Base(endpoint.Path) == v.Bucket:
		return "take the bucket's name out of the endpoint's path, as the driver adds it"
	case strings.HasPrefix(endpoint.Hostname(), v.Bucket+"."):
		return failure.Fix + ", and if the endpoint is the bucket's own address, take the bucket's name out of it"
	}
	return failure.Fix
}
