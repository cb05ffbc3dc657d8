// Package certs makes, renews, checks and serves the admission webhook's certificate.
package certs

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// Keys of a Secret, beside corev1.TLSCertKey and corev1.TLSPrivateKeyKey.
const (
	KeyCA    = "ca.crt"
	keyCAKey = "ca.key"
)

// DNSName is the name by which the API server calls the webhook.
func DNSName(namespace string) string { return names.Webhook + "." + namespace + ".svc" }

// Load returns the serving certificate in a Secret's data, if it is whole, current and has the
// name. It does not ask who signed it.
func Load(data map[string][]byte, dnsName string, now time.Time) (*tls.Certificate, error) {
	certificate, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		return nil, fmt.Errorf("tls.crt and tls.key are not a certificate and its key (%w)", err)
	}
	switch leaf := certificate.Leaf; {
	case now.After(leaf.NotAfter):
		return nil, fmt.Errorf("the certificate expired at %s", leaf.NotAfter.UTC().Format(time.RFC3339))
	case now.Before(leaf.NotBefore):
		return nil, fmt.Errorf("the certificate is not valid before %s", leaf.NotBefore.UTC().Format(time.RFC3339))
	case leaf.VerifyHostname(dnsName) != nil:
		return nil, fmt.Errorf("the certificate is for %q, and must be for %s", leaf.DNSNames, dnsName)
	}
	return &certificate, nil
}

// Verify checks a certificate as a client that trusts the PEM bundle would, and returns when it will stop passing.
func Verify(certificate *tls.Certificate, bundle []byte, now time.Time) (expiry time.Time, err error) {
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now}
	if !options.Roots.AppendCertsFromPEM(bundle) {
		return time.Time{}, errors.New("ca.crt is missing or holds no certificate")
	}
	for _, raw := range certificate.Certificate[1:] {
		if intermediate, err := x509.ParseCertificate(raw); err == nil {
			options.Intermediates.AddCert(intermediate)
		}
	}
	chains, err := certificate.Leaf.Verify(options)
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		// The error's own text has the present time, which would change a condition at every look.
		return time.Time{}, errors.New("the CA has expired, or is not valid yet")
	} else if err != nil {
		return time.Time{}, fmt.Errorf("the CA does not vouch for the certificate (%w)", err)
	}
	for _, chain := range chains {
		end := chain[0].NotAfter
		for _, link := range chain[1:] {
			end = earliest(end, link.NotAfter)
		}
		if end.After(expiry) {
			expiry = end
		}
	}
	return expiry, nil
}

// Check is Load and Verify, against the Secret's own ca.crt.
func Check(data map[string][]byte, dnsName string, now time.Time) (expiry time.Time, err error) {
	certificate, err := Load(data, dnsName, now)
	if err != nil {
		return time.Time{}, err
	}
	return Verify(certificate, data[KeyCA], now)
}

// Bundle returns each certificate in the PEM texts once, and nothing else. A key that was pasted in
// with them must not reach an object that others can read.
func Bundle(texts ...[]byte) []byte {
	var distinct []*x509.Certificate
	for _, text := range texts {
		for _, certificate := range parseAll(text) {
			if !slices.ContainsFunc(distinct, certificate.Equal) {
				distinct = append(distinct, certificate)
			}
		}
	}
	return encode(distinct...)
}

func parseAll(text []byte) []*x509.Certificate {
	var all []*x509.Certificate
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			all = append(all, certificate)
		}
	}
	return all
}

func encode(certificates ...*x509.Certificate) []byte {
	var text []byte
	for _, certificate := range certificates {
		text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw})...)
	}
	return text
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
