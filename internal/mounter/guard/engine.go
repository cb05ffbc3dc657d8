package guard

import (
	"bufio"
	"context"
	"crypto/subtle"
	"crypto/tls"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"
)

const (
	// greetingTimeout and greetingSize bound a caller until it has shown the password.
	greetingTimeout = time.Minute
	greetingSize    = 1 << 20
	// readSize holds a request's head and a small body.
	readSize = 16 << 10
	// partingTimeout is how long the engine has to read a last answer and hang up.
	partingTimeout = 10 * time.Second
)

// stream is a TCP connection, or TLS on one.
type stream interface {
	net.Conn
	CloseWrite() error
}

// engineConn is a connection from the engine, which sends a request only once it has the last answer.
type engineConn struct {
	*Guard
	socket stream
	conn   stream
	in     *bufio.Reader
	// store is nil until there is a request for it.
	store *storeConn
	// completing is the size of the upload that the request under way completes.
	completing atomic.Int64
	// scratch holds the head that passRead sends, and is used again for the next.
	scratch []byte
}

func (g *Guard) serve(ctx context.Context, socket stream) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	c := &engineConn{Guard: g, socket: socket, conn: socket}
	defer c.completed()
	request := c.greet()
	for request != nil && c.handle(ctx, request) {
		request = c.next()
	}
}

// next returns the next request that needs a decision, or nil.
func (c *engineConn) next() *http.Request {
	for {
		switch taken, err := c.passRead(); {
		case err != nil:
			return nil
		case !taken:
			r, _ := http.ReadRequest(c.in)
			return r
		}
	}
}

// greet returns the first request that is meant for the store, or nil.
func (c *engineConn) greet() *http.Request {
	bounded := &io.LimitedReader{R: c.socket, N: greetingSize}
	c.in = bufio.NewReaderSize(bounded, readSize)
	_ = c.socket.SetReadDeadline(time.Now().Add(greetingTimeout))
	r, err := http.ReadRequest(c.in)
	if err != nil {
		return nil
	}
	if subtle.ConstantTimeCompare([]byte(r.Header.Get(proxyAuthorization)), []byte(basicAuth(c.ProxyURL().User))) != 1 {
		c.answer(http.StatusProxyAuthRequired, http.Header{"Proxy-Authenticate": {`Basic realm="store guard"`}}, "")
		return nil
	}
	bounded.N = math.MaxInt64
	_ = c.socket.SetReadDeadline(time.Time{})
	switch {
	case !c.usesTLS():
		return r
	case r.Method == http.MethodConnect && c.isStore(r.Host):
		return c.tunnel(r.Host)
	}
	c.refuseHost()
	return nil
}

// tunnel poses as the store, and returns the first request that comes through, or nil.
func (c *engineConn) tunnel(authority string) *http.Request {
	certificate, err := c.authority.certificateFor(strings.ToLower(c.urlOf(authority).Hostname()))
	if err != nil {
		c.config.Failed(err)
		return nil
	}
	if _, err := io.WriteString(c.socket, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return nil
	}
	c.conn = tls.Server(c.socket, &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12})
	c.in.Reset(c.conn)
	r, _ := http.ReadRequest(c.in)
	return r
}

// handle reports whether the connection can take another request. When the store fails, the engine
// loses its connection, and retries as it would without the guard.
func (c *engineConn) handle(ctx context.Context, r *http.Request) bool {
	if r.Method == http.MethodConnect || !c.isStore(r.Host) {
		c.refuseHost()
		return false
	}
	if !c.admit(ctx, r) {
		return false
	}
	if operation := dangerous(r); operation == Rename && c.renamer != nil {
		c.rename(r)
		return false
	} else if operation != "" && !c.storeCarriesOut(operation) {
		c.config.Refused(operation)
		if r.Header.Get("Expect") == "" {
			// An answer in mid-body would reach the engine as a broken connection, which it retries.
			_, _ = io.Copy(io.Discard, r.Body)
		}
		c.refuse(http.StatusNotImplemented, "NotImplemented", "the store guard does not pass on a request to "+string(operation))
		return false
	}
	if !c.usesTLS() && c.config.Endpoint.Port() == "" {
		// r.Host is from the request line, in which the engine always names a port. It has signed the host without.
		r.Host = strings.TrimSuffix(r.Host, ":80")
	}
	if err := c.followRename(ctx, r); err != nil {
		c.config.Failed(err)
		return false
	}
	mend, err := c.adapt(ctx, r)
	if err != nil {
		c.config.Failed(err)
		return false
	}
	upload := c.meter.follow(r)
	if c.store == nil || c.store.host != r.Host {
		c.store.close()
		if c.store, err = c.connect(ctx, r.Host); err != nil {
			if ctx.Err() == nil {
				c.config.Failed(err)
			}
			return false
		}
	}
	c.store.upload.Store(upload)
	c.store.mend.Store(&mend)
	err = c.store.send(r, c.in.Buffered())
	if err != nil && c.store.hungUp {
		// A store can refuse an upload and hang up before it has read the body. That answer must arrive.
		c.linger()
	}
	return err == nil
}

func (c *engineConn) refuseHost() {
	c.refuse(http.StatusForbidden, "AccessDenied", "the store guard passes requests only to the endpoint of the volume")
}

func (c *engineConn) refuse(status int, code, message string) {
	c.answer(status, http.Header{"Content-Type": {"application/xml"}},
		fmt.Sprintf(`<?xml version="1.0" encoding="UTF-8"?><Error><Code>%s</Code><Message>%s</Message></Error>`, code, message))
}

// answer is the last thing that the connection carries.
func (c *engineConn) answer(status int, header http.Header, body string) {
	c.store.close()
	response := http.Response{
		ProtoMajor: 1, ProtoMinor: 1, StatusCode: status, Header: header, Close: true,
		ContentLength: int64(len(body)), Body: io.NopCloser(strings.NewReader(body)),
	}
	_ = response.Write(c.conn)
	_ = c.conn.CloseWrite()
	c.linger()
}

// linger waits for the engine to hang up. To close on unread data would reset the connection under its last answer.
func (c *engineConn) linger() {
	_ = c.socket.SetReadDeadline(time.Now().Add(partingTimeout))
	_, _ = io.Copy(io.Discard, c.socket)
}
