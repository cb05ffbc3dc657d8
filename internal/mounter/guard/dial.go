package guard

import (
	"bufio"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/net/proxy"
)

// handshakeTimeout bounds all that comes between a TCP connection and the first request. It is well
// below the 30 s after which the engine retries, so that a request is not sent after its retry.
const handshakeTimeout = 10 * time.Second

// dial returns a connection for requests to the store, which lasts until ctx ends. If it leads to
// a proxy that forwards plain HTTP, dial returns that too.
func dial(ctx context.Context, network Network, store *url.URL) (conn net.Conn, forwarder *url.URL, err error) {
	via, err := network.Proxy(store)
	if err != nil {
		return nil, nil, err
	}
	dialer := boundDialer{ctx, network}
	switch {
	case via == nil:
		conn, err = dialer.open(dialer, store)
	case strings.HasPrefix(via.Scheme, "socks5"):
		var socks proxy.Dialer
		if socks, err = proxy.FromURL(via, dialer); err == nil {
			conn, err = dialer.open(socks, store)
		}
	case store.Scheme == "https":
		conn, err = dialer.open(tunnelDialer{dialer, via}, store)
	default:
		forwarder = via
		conn, err = dialer.open(dialer, via)
	}
	if err != nil {
		return nil, nil, err
	}
	return conn, forwarder, conn.SetDeadline(time.Time{})
}

// boundDialer makes TCP connections that are closed when ctx ends, with a deadline for their handshakes.
type boundDialer struct {
	ctx     context.Context
	network Network
}

// Dial implements proxy.Dialer.
func (d boundDialer) Dial(network, address string) (net.Conn, error) {
	conn, err := d.network.DialContext(d.ctx, network, address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(d.ctx, func() { _ = conn.Close() })
	return conn, conn.SetDeadline(time.Now().Add(handshakeTimeout))
}

// open connects to a server, and verifies it if its address is https.
func (d boundDialer) open(through proxy.Dialer, server *url.URL) (net.Conn, error) {
	conn, err := through.Dial("tcp", net.JoinHostPort(server.Hostname(), port(server)))
	if err != nil || server.Scheme != "https" {
		return conn, err
	}
	config := d.network.TLS().Clone()
	config.ServerName, config.NextProtos = server.Hostname(), nil
	secure := tls.Client(conn, config)
	return secure, secure.HandshakeContext(d.ctx)
}

// tunnelDialer connects through an HTTP proxy.
type tunnelDialer struct {
	direct boundDialer
	via    *url.URL
}

// Dial implements proxy.Dialer.
func (d tunnelDialer) Dial(_, address string) (net.Conn, error) {
	conn, err := d.direct.open(d.direct, d.via)
	if err != nil {
		return nil, err
	}
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	authorize(request.Header, d.via)
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	// The reader takes nothing of the store's, since in TLS the client speaks first.
	response, err := http.ReadResponse(bufio.NewReader(conn), request) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return nil, fmt.Errorf("reading the answer of proxy %s: %w", d.via.Host, err)
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("proxy %s refuses to connect to %s: %s", d.via.Host, address, response.Status)
	}
	return conn, nil
}

func authorize(header http.Header, via *url.URL) {
	if via.User != nil {
		header.Set(proxyAuthorization, basicAuth(via.User))
	}
}
