// Package metrics serves each role's metrics over TLS, to callers whom the API server vouches for.
package metrics

import (
	"crypto/tls"

	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

// ServerOptions returns the options of a metrics server on address; "0" turns it off.
//
// The server makes itself a self-signed certificate. A caller needs a bearer token of a user who
// may get the non-resource URL /metrics, and the role needs the right to create TokenReviews and
// SubjectAccessReviews.
func ServerOptions(address string) metricsserver.Options {
	return metricsserver.Options{
		BindAddress:    address,
		SecureServing:  true,
		FilterProvider: newFilter,
		TLSOpts: []func(*tls.Config){func(config *tls.Config) {
			config.MinVersion = tls.VersionTLS12
			// HTTP/2 lets callers without a token flood a server with stream resets, and scrapers do not need it.
			config.NextProtos = []string{"http/1.1"}
		}},
	}
}
