package certs

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// AnnotationOverlap is on the webhook's registration, with the time at which it will be removed,
// while that has the previous CA beside a new one. Some API server may not know the new one yet.
const AnnotationOverlap = names.Prefix + "previous-ca-until"

// lookupTimeout leaves most of a webhook call's time to the call.
const lookupTimeout = 2 * time.Second

// Source chooses the certificate to serve. It looks at each handshake: those are rare, and the API
// server makes one whenever the CA that it trusts has changed, so no Secret need be watched.
type Source struct {
	secrets Secrets
	// lookups keeps anyone who can reach the port from loading the API server through it.
	lookups *rate.Limiter

	mutex   sync.Mutex
	serving *tls.Certificate
}

// NewSource returns the Source for the operator's namespace. The reader must not be a cache.
func NewSource(reader client.Reader, namespace string) *Source {
	return &Source{secrets: Secrets{Reader: reader, Namespace: namespace}, lookups: rate.NewLimiter(2, 20)}
}

// GetCertificate is for tls.Config.
func (s *Source) GetCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if certificate := s.Current(hello.Context()); certificate != nil {
		return certificate, nil
	}
	return nil, errors.New("there is no serving certificate yet; see the MountpointCluster's conditions")
}

// Current returns the certificate to serve, or nil if there has never been one. The one in use stays
// until every API server trusts its successor, so a change fails no call.
func (s *Source) Current(ctx context.Context) *tls.Certificate {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !s.lookups.Allow() {
		return s.serving
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	registration := &admissionv1.ValidatingWebhookConfiguration{}
	candidates, err := s.lookUp(ctx, registration)
	if err != nil {
		log.FromContext(ctx).Error(err, "Cannot look for a newer serving certificate")
	}
	if s.serving != nil && registration.Annotations[AnnotationOverlap] != "" {
		candidates = slices.Insert(candidates, 0, s.serving)
	} else if s.serving != nil {
		candidates = append(candidates, s.serving)
	}
	var trusted []byte
	if len(registration.Webhooks) > 0 {
		trusted = registration.Webhooks[0].ClientConfig.CABundle
	}
	for _, candidate := range candidates {
		if _, err := Verify(candidate, trusted, time.Now()); err == nil {
			s.serving = candidate
			return candidate
		}
	}
	if s.serving == nil && len(candidates) > 0 {
		s.serving = candidates[0]
	}
	return s.serving
}

// lookUp returns the usable certificates, the user's before our own, and reads the registration.
func (s *Source) lookUp(ctx context.Context, registration *admissionv1.ValidatingWebhookConfiguration) (candidates []*tls.Certificate, err error) {
	cluster := &v1alpha1.MountpointCluster{}
	if err := s.secrets.Reader.Get(ctx, client.ObjectKey{Name: v1alpha1.ClusterName}, cluster); client.IgnoreNotFound(err) != nil {
		return nil, err
	}
	for _, name := range []string{cluster.Spec.Certificates.SecretName, names.WebhookSecret} {
		if name == "" {
			continue
		}
		secret, err := s.secrets.Get(ctx, name)
		if client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		if certificate, err := Load(secret.Data, DNSName(s.secrets.Namespace), time.Now()); err == nil {
			candidates = append(candidates, certificate)
		}
	}
	return candidates, client.IgnoreNotFound(s.secrets.Reader.Get(ctx, client.ObjectKey{Name: names.Webhook}, registration))
}
