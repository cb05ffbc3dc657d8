package certs

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const (
	caLifetime      = 5 * 365 * 24 * time.Hour
	servingLifetime = 365 * 24 * time.Hour
	// backdate allows for clocks that differ.
	backdate = time.Hour
	// overlap is how long a new CA is published before it signs, so that every API server trusts it first.
	overlap = time.Minute
)

// Renew returns the self-signed Secret's data as it should be now, and when it is next due to
// change. What is missing, corrupt, expired or for another name is replaced at once, and all else
// after two thirds of its life.
func Renew(data map[string][]byte, dnsName string, now time.Time) (next map[string][]byte, due time.Time, err error) {
	next = map[string][]byte{}
	maps.Copy(next, data)
	ca, err := renewCA(next, now)
	if err != nil {
		return nil, time.Time{}, fmt.Errorf("making a CA: %w", err)
	}
	if due = servingDue(next, ca.Leaf, dnsName, now); !now.Before(due) {
		serving, key, err := issue(&x509.Certificate{
			Subject: pkix.Name{CommonName: names.Webhook}, DNSNames: []string{dnsName},
			NotBefore: now.Add(-backdate), NotAfter: now.Add(servingLifetime),
			KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}, ca)
		if err != nil {
			return nil, time.Time{}, fmt.Errorf("making a serving certificate: %w", err)
		}
		next[corev1.TLSCertKey], next[corev1.TLSPrivateKeyKey] = encode(serving), key
		due = renewalTime(serving)
	}
	return next, earliest(due, renewalTime(ca.Leaf)), nil
}

// renewCA returns the CA that signs, which is first in ca.crt. The one before it stays behind it,
// for the certificate that is still being served.
func renewCA(data map[string][]byte, now time.Time) (*tls.Certificate, error) {
	current := func(ca *x509.Certificate) bool {
		return ca.IsCA && !now.Before(ca.NotBefore) && now.Before(ca.NotAfter)
	}
	if ca, err := tls.X509KeyPair(data[KeyCA], data[keyCAKey]); err == nil && current(ca.Leaf) && now.Before(renewalTime(ca.Leaf)) {
		return &ca, nil
	}
	fresh, key, err := issue(&x509.Certificate{
		Subject:   pkix.Name{CommonName: fmt.Sprintf("%s CA %d", names.Webhook, now.Unix())},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(caLifetime),
		KeyUsage: x509.KeyUsageCertSign, IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true,
	}, nil)
	if err != nil {
		return nil, err
	}
	serving := parseAll(data[corev1.TLSCertKey])
	stillNeeded := slices.DeleteFunc(parseAll(data[KeyCA]), func(ca *x509.Certificate) bool {
		return !current(ca) || len(serving) == 0 || serving[0].CheckSignatureFrom(ca) != nil
	})
	data[KeyCA], data[keyCAKey] = encode(append([]*x509.Certificate{fresh}, stillNeeded...)...), key
	ca, err := tls.X509KeyPair(data[KeyCA], key)
	return &ca, err
}

// servingDue returns when the serving certificate is to be replaced, which is now if it is unusable.
func servingDue(data map[string][]byte, ca *x509.Certificate, dnsName string, now time.Time) time.Time {
	serving, err := Load(data, dnsName, now)
	if err != nil {
		return now
	}
	expiry, err := Verify(serving, data[KeyCA], now)
	if err != nil {
		return now
	}
	if serving.Leaf.CheckSignatureFrom(ca) != nil {
		return earliest(expiry, ca.NotBefore.Add(backdate+overlap))
	}
	return renewalTime(serving.Leaf)
}

func renewalTime(certificate *x509.Certificate) time.Time {
	return certificate.NotAfter.Add(-certificate.NotAfter.Sub(certificate.NotBefore) / 3)
}

// issue returns a certificate and its new key in PEM. Without a CA it signs itself.
func issue(template *x509.Certificate, ca *tls.Certificate) (*x509.Certificate, []byte, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	raw, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	if err != nil {
		return nil, nil, err
	}
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, nil, err
	}
	certificate, err := x509.ParseCertificate(raw)
	return certificate, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey}), err
}
