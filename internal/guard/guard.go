// Package guard keeps Mountpoint's renames and appends from a store that is not Amazon S3. Some
// stores take either for a plain PUT and answer 200, which empties or shortens the object.
//
// The guard is the engine's HTTP proxy on loopback. It answers those two requests with 501, and
// passes all others, unchanged, to one endpoint.
package guard

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"
)

const (
	proxyUser     = "engine"
	headerTimeout = time.Minute
	copySize      = 256 << 10
)

// Operation is a request that the guard refuses.
type Operation string

// The refused operations.
const (
	Rename Operation = "rename"
	Append Operation = "append"
)

// Config describes a guard.
type Config struct {
	// Endpoint is the store. Its subdomains, which are buckets, count as the store too.
	Endpoint *url.URL
	// Transport reaches the store. It verifies the store's certificate and must not ask for compression.
	Transport http.RoundTripper
	// Refused is called for each request that was answered with 501.
	Refused func(Operation)
	// Failed is called when the store could not be reached.
	Failed func(error)
}

// Guard is a running proxy.
type Guard struct {
	config    Config
	address   string
	password  string
	authority *authority
	forward   *httputil.ReverseProxy
	proxy     *http.Server
	// tunnelled serves the TLS connections that arrive through CONNECT.
	tunnelled *http.Server
	tunnels   *tunnelListener
}

// Start listens on a free loopback port.
func Start(config Config) (*Guard, error) {
	ca, err := newAuthority()
	if err != nil {
		return nil, err
	}
	g := &Guard{config: config, password: rand.Text(), authority: ca}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	g.address = listener.Addr().String()
	quiet := log.New(io.Discard, "", 0)
	g.forward = &httputil.ReverseProxy{
		Rewrite: g.rewrite, Transport: config.Transport, ErrorHandler: g.fail, ErrorLog: quiet, BufferPool: &bufferPool{},
	}
	g.proxy = &http.Server{Handler: http.HandlerFunc(g.serveProxy), ReadHeaderTimeout: headerTimeout, ErrorLog: quiet}
	g.tunnelled = &http.Server{Handler: http.HandlerFunc(g.serveStore), ReadHeaderTimeout: headerTimeout, ErrorLog: quiet}
	g.tunnels = newTunnelListener(listener.Addr())
	go func() { _ = g.proxy.Serve(listener) }()
	go func() { _ = g.tunnelled.Serve(g.tunnels) }()
	return g, nil
}

// ProxyURL is the engine's http_proxy and https_proxy. It holds a password, since on the node's
// network every process can reach the port.
func (g *Guard) ProxyURL() *url.URL {
	return &url.URL{Scheme: "http", User: url.UserPassword(proxyUser, g.password), Host: g.address}
}

// CA is the PEM certificate that the engine must trust. It serves for a store without TLS too, as it
// spares mount-s3 the parsing of the system's roots, which is a third of its start.
func (g *Guard) CA() []byte { return g.authority.pem }

func (g *Guard) usesTLS() bool { return g.config.Endpoint.Scheme == "https" }

// Close drops all connections.
func (g *Guard) Close() error {
	return errors.Join(g.proxy.Close(), g.tunnelled.Close())
}

func (g *Guard) serveProxy(w http.ResponseWriter, r *http.Request) {
	expected := "Basic " + base64.StdEncoding.EncodeToString([]byte(proxyUser+":"+g.password))
	switch {
	case subtle.ConstantTimeCompare([]byte(r.Header.Get("Proxy-Authorization")), []byte(expected)) != 1:
		w.Header().Set("Proxy-Authenticate", `Basic realm="store guard"`)
		w.WriteHeader(http.StatusProxyAuthRequired)
	case r.Method == http.MethodConnect && g.usesTLS() && g.isStore(r.Host):
		g.tunnel(w, r)
	case r.Method != http.MethodConnect && !g.usesTLS():
		g.serveStore(w, r)
	default:
		refuseHost(w)
	}
}

func (g *Guard) tunnel(w http.ResponseWriter, r *http.Request) {
	certificate, err := g.authority.certificateFor(hostname(r.Host))
	if err != nil {
		g.fail(w, r, err)
		return
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	if _, err := io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		_ = conn.Close()
		return
	}
	g.tunnels.add(tls.Server(conn, &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}))
}

func (g *Guard) serveStore(w http.ResponseWriter, r *http.Request) {
	if !g.isStore(r.Host) {
		refuseHost(w)
		return
	}
	if operation := dangerous(r); operation != "" {
		g.config.Refused(operation)
		// An answer in mid-body would reach the engine as a broken connection, which it retries.
		_, _ = io.Copy(io.Discard, r.Body)
		writeError(w, http.StatusNotImplemented, "NotImplemented", "the store guard does not pass on a request to "+string(operation))
		return
	}
	// Without these the server would add its own.
	w.Header()["Content-Type"], w.Header()["Date"] = nil, nil
	// A store can refuse an upload before it has read the body.
	_ = http.NewResponseController(w).EnableFullDuplex()
	g.forward.ServeHTTP(w, r)
}

func dangerous(r *http.Request) Operation {
	switch {
	case r.Method != http.MethodPut:
		return ""
	case r.URL.Query().Has("renameObject") || len(r.Header.Values("X-Amz-Rename-Source")) > 0:
		return Rename
	case len(r.Header.Values("X-Amz-Write-Offset-Bytes")) > 0:
		return Append
	}
	return ""
}

// rewrite changes only where the request goes: its host, path and query are signed.
func (g *Guard) rewrite(r *httputil.ProxyRequest) {
	r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery = g.config.Endpoint.Scheme, r.In.Host, r.In.URL.RawQuery
}

// fail drops the connection, so that the engine retries as it would without the guard.
func (g *Guard) fail(_ http.ResponseWriter, r *http.Request, err error) {
	if !errors.Is(r.Context().Err(), context.Canceled) {
		g.config.Failed(err)
	}
	panic(http.ErrAbortHandler)
}

func (g *Guard) isStore(authority string) bool {
	store := g.config.Endpoint
	host, storeHost := hostname(authority), hostname(store.Host)
	isBucket := net.ParseIP(storeHost) == nil && strings.HasSuffix(host, "."+storeHost)
	return g.port(authority) == g.port(store.Host) && (host == storeHost || isBucket)
}

func hostname(authority string) string {
	return strings.ToLower((&url.URL{Host: authority}).Hostname())
}

func (g *Guard) port(authority string) string {
	if port := (&url.URL{Host: authority}).Port(); port != "" {
		return port
	}
	if g.usesTLS() {
		return "443"
	}
	return "80"
}

func refuseHost(w http.ResponseWriter) {
	writeError(w, http.StatusForbidden, "AccessDenied", "the store guard passes requests only to the endpoint of the volume")
}

func writeError(w http.ResponseWriter, status int, code, message string) {
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, `<?xml version="1.0" encoding="UTF-8"?><Error><Code>%s</Code><Message>%s</Message></Error>`, code, message)
}

type bufferPool struct{ pool sync.Pool }

func (p *bufferPool) Get() []byte {
	if buffer, ok := p.pool.Get().(*[copySize]byte); ok {
		return buffer[:]
	}
	return make([]byte, copySize)
}

func (p *bufferPool) Put(buffer []byte) { p.pool.Put((*[copySize]byte)(buffer)) }
