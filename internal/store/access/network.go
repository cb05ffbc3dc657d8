package access

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"sync"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/rawio"
)

const dialTimeout = 4 * time.Second

// Network makes connections with a volume's proxy and private CAs.
type Network struct {
	Settings Settings
	proxyFor func(*url.URL) (*url.URL, error)

	mu        sync.Mutex
	ca        string
	transport *http.Transport
}

// NewNetwork makes no connection yet.
func NewNetwork(settings Settings) *Network {
	return &Network{Settings: settings, proxyFor: settings.Proxy.ProxyFunc()}
}

// Trust replaces the private CAs.
func (n *Network) Trust(ca string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if ca != n.ca {
		n.dropTransport()
		n.ca = ca
	}
}

// Close ends the idle connections.
func (n *Network) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.dropTransport()
}

func (n *Network) dropTransport() {
	if n.transport != nil {
		n.transport.CloseIdleConnections()
		n.transport = nil
	}
}

func (n *Network) currentTransport() *http.Transport {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.transport == nil {
		n.transport = n.newTransport()
	}
	return n.transport
}

// DialContext implements guard.Network.
func (*Network) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return rawio.NewConn(conn.(*net.TCPConn)), nil
}

// TLS implements guard.Network.
func (n *Network) TLS() *tls.Config { return n.currentTransport().TLSClientConfig }

// Proxy implements guard.Network.
func (n *Network) Proxy(address *url.URL) (*url.URL, error) {
	if ip, err := netip.ParseAddr(address.Hostname()); err == nil && onThisNode(ip) {
		return nil, nil
	}
	return n.proxyFor(address)
}

// Do is for the AWS SDK. It follows no redirect, which would take a token elsewhere.
func (n *Network) Do(request *http.Request) (*http.Response, error) {
	client := http.Client{Transport: n.currentTransport(), CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	return client.Do(request)
}

func (n *Network) newTransport() *http.Transport {
	tlsConfig := &tls.Config{MinVersion: tls.VersionTLS12}
	if n.ca != "" {
		if tlsConfig.RootCAs, _ = x509.SystemCertPool(); tlsConfig.RootCAs == nil {
			tlsConfig.RootCAs = x509.NewCertPool()
		}
		tlsConfig.RootCAs.AppendCertsFromPEM([]byte(n.ca))
	}
	return &http.Transport{
		Proxy:               func(request *http.Request) (*url.URL, error) { return n.Proxy(request.URL) },
		DialContext:         n.DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 10 * time.Second,
		DisableCompression:  true,
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     15 * time.Second,
	}
}

// onThisNode is true for instance metadata and the Pod Identity agent, which no proxy can reach.
func onThisNode(ip netip.Addr) bool {
	return ip.IsLinkLocalUnicast() || netip.MustParsePrefix("fd00:ec2::/32").Contains(ip)
}

// Bundle returns the system's roots and the private CAs as PEM, since an engine that is given a
// bundle trusts nothing else. It is nil without a private CA.
func (n *Network) Bundle() []byte {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ca == "" {
		return nil
	}
	for _, file := range []string{os.Getenv("SSL_CERT_FILE"), "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"} {
		if roots, err := os.ReadFile(file); err == nil {
			return append(roots, "\n"+n.ca+"\n"...)
		}
	}
	return []byte(n.ca + "\n")
}
