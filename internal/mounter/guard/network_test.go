package guard

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const proxyPassword = "p@ss:word/"

type testNetwork struct {
	roots *x509.CertPool
	proxy atomic.Pointer[url.URL]
	// onlyServer, if set, is where every address leads.
	onlyServer string
	// impatient brings the deadline of each write forward.
	impatient bool
}

func (n *testNetwork) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, cmp.Or(n.onlyServer, address))
	if err == nil && n.impatient {
		conn = impatientConn{conn}
	}
	return conn, err
}

type impatientConn struct{ net.Conn }

func (c impatientConn) SetWriteDeadline(time.Time) error {
	return c.Conn.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
}

func (n *testNetwork) Proxy(*url.URL) (*url.URL, error) { return n.proxy.Load(), nil }

func (n *testNetwork) TLS() *tls.Config { return &tls.Config{RootCAs: n.roots} }

func (n *testNetwork) useProxy(address url.URL, password string) {
	address.User = url.UserPassword("user", password)
	n.proxy.Store(&address)
}

// httptestRoots has the certificate that all of httptest's servers share.
func httptestRoots() *x509.CertPool {
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())
	return roots
}

func join(client net.Conn, address, greeting string) {
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	_, _ = io.WriteString(client, greeting)
	go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
	_, _ = io.Copy(client, server)
}

func httpProxy(newServer func(http.Handler) *httptest.Server) func(*atomic.Int64) *url.URL {
	return func(passed *atomic.Int64) *url.URL {
		forward := &httputil.ReverseProxy{Rewrite: func(*httputil.ProxyRequest) {}, Transport: &http.Transport{}}
		server := newServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			signIn := http.Request{Header: http.Header{"Authorization": r.Header[proxyAuthorization]}}
			if _, password, _ := signIn.BasicAuth(); password != proxyPassword {
				w.WriteHeader(http.StatusProxyAuthRequired)
				return
			}
			passed.Add(1)
			if r.Method != http.MethodConnect {
				forward.ServeHTTP(w, r)
				return
			}
			client, _, _ := http.NewResponseController(w).Hijack()
			join(client, r.Host, "HTTP/1.1 200 OK\r\n\r\n")
		}))
		DeferCleanup(server.Close)
		address, err := url.Parse(server.URL)
		Expect(err).NotTo(HaveOccurred())
		return address
	}
}

// socksProxy knows passwords and IPv4 addresses only.
func socksProxy(passed *atomic.Int64) *url.URL {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(listener.Close)
	serve := func(client net.Conn) {
		read := func(n int) []byte {
			data := make([]byte, n)
			_, _ = io.ReadFull(client, data)
			return data
		}
		read(int(read(2)[1]))
		_, _ = client.Write([]byte{5, 2})
		read(int(read(2)[1]))
		if string(read(int(read(1)[0]))) != proxyPassword {
			_ = client.Close()
			return
		}
		passed.Add(1)
		_, _ = client.Write([]byte{1, 0})
		request := read(10)
		join(client, fmt.Sprint(net.IP(request[4:8]), ":", binary.BigEndian.Uint16(request[8:])), "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00")
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go serve(client)
		}
	}()
	return &url.URL{Scheme: "socks5", Host: listener.Addr().String()}
}
