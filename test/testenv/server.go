package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// Server is an HTTP server that a test started.
type Server struct {
	// URL is the server's address, without a trailing slash.
	URL string
	// CA is the PEM certificate of the private CA behind a server with TLS.
	CA []byte

	server *httptest.Server
	useTLS bool
	// certified is the address in the certificate.
	certified string
	// onClose is given the function that closes the server.
	onClose func(func() error)
}

// ServerOption changes how a Server listens.
type ServerOption func(*Server)

// WithTLS serves HTTPS with a certificate from a new private CA.
func WithTLS() ServerOption { return func(s *Server) { s.useTLS = true } }

// WithCertificateFor makes the certificate for another address, at which a proxy presents the server.
func WithCertificateFor(ip string) ServerOption { return func(s *Server) { s.certified = ip } }

// WithCloser hands the function that closes the server to keep, in place of Ginkgo's clean-up.
func WithCloser(keep func(closeServer func() error)) ServerOption {
	return func(s *Server) { s.onClose = keep }
}

// StartServer serves handler on the address ip until the calling Ginkgo node's clean-up.
func StartServer(ip string, handler http.Handler, options ...ServerOption) *Server {
	GinkgoHelper()
	s := &Server{certified: ip, onClose: func(closeServer func() error) { DeferCleanup(closeServer) }}
	for _, option := range options {
		option(s)
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(ip, "0"))
	Expect(err).NotTo(HaveOccurred())
	s.server = &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler, ErrorLog: log.New(GinkgoWriter, "test server: ", 0)}}
	if s.useTLS {
		ca := issue(&x509.Certificate{Subject: pkix.Name{CommonName: "test CA"}, IsCA: true, KeyUsage: x509.KeyUsageCertSign}, nil)
		leaf := issue(&x509.Certificate{
			Subject: pkix.Name{CommonName: ip}, IPAddresses: []net.IP{net.ParseIP(s.certified)},
			KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		}, &ca)
		s.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: ca.Leaf.Raw})
		s.server.TLS = &tls.Config{Certificates: []tls.Certificate{leaf}}
		s.server.StartTLS()
	} else {
		s.server.Start()
	}
	s.URL = s.server.URL
	// Unlike httptest's Close, this does not wait for requests that a fault still holds.
	s.onClose(s.server.Config.Close)
	return s
}

// issue signs template with the issuer's key, or with its own if issuer is nil.
func issue(template *x509.Certificate, issuer *tls.Certificate) tls.Certificate {
	GinkgoHelper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Expect(err).NotTo(HaveOccurred())
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	template.BasicConstraintsValid = true
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	Expect(err).NotTo(HaveOccurred())
	leaf, err := x509.ParseCertificate(der)
	Expect(err).NotTo(HaveOccurred())
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}
