package guard

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"sync/atomic"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/rawio"
)

const copySize = len(rawio.Buffer{})

// stallTimeout frees a connection on which the store has stopped reading. The engine gives up far
// sooner, but a write that blocks cannot notice that.
const stallTimeout = 5 * time.Minute

// storeConn is the connection to the store that belongs to one from the engine.
type storeConn struct {
	conn net.Conn
	host string
	// forwarder is the HTTP proxy at the other end, if that is not the store or a tunnel to it.
	forwarder *url.URL
	// hungUp is true once a write has found the connection closed.
	hungUp bool
	// unanswered is true from a request's start until the first byte of its answer.
	unanswered atomic.Bool
	// upload is the latest request, if that belongs to an upload.
	upload atomic.Pointer[upload]
	// mend belongs to the latest request too.
	mend    atomic.Pointer[mender]
	hangUp  context.CancelFunc
	relayed chan struct{}
}

// connect dials the store, and from then on copies all that it says to the engine.
func (c *engineConn) connect(ctx context.Context, host string) (*storeConn, error) {
	ctx, hangUp := context.WithCancel(ctx)
	conn, forwarder, err := dial(ctx, c.config.Network, c.urlOf(host))
	if err != nil {
		hangUp()
		return nil, err
	}
	s := &storeConn{conn: conn, host: host, forwarder: forwarder, hangUp: hangUp, relayed: make(chan struct{})}
	go func() {
		defer close(s.relayed)
		err := s.relay(c.answers())
		if ctx.Err() != nil {
			return
		}
		if s.unanswered.Load() {
			c.config.Failed(fmt.Errorf("the connection ended before the answer: %w", err))
		}
		// A reset would destroy what the engine has yet to read. It knows a cut answer by its length.
		_ = c.conn.CloseWrite()
		hangUp()
	}()
	return s, nil
}

func (s *storeConn) relay(engine io.Writer) error {
	buffer := rawio.TakeBuffer()
	defer buffer.Return()
	for {
		n, err := s.conn.Read(buffer[:])
		if n > 0 {
			if err := s.pass(engine, buffer[:n]); err != nil {
				return err
			}
		}
		if err != nil {
			return err
		}
	}
}

// pass sends the engine what has just come from the store.
func (s *storeConn) pass(engine io.Writer, data []byte) error {
	if s.unanswered.Swap(false) {
		if mend := *s.mend.Load(); mend != nil {
			return s.relayMended(engine, data, mend)
		}
		s.upload.Load().answered(data)
	}
	_, err := engine.Write(data)
	return err
}

// close returns once nothing more can be written to the engine. There may be no connection.
func (s *storeConn) close() {
	if s != nil {
		s.hangUp()
		<-s.relayed
	}
}

// Write implements io.Writer.
func (s *storeConn) Write(data []byte) (int, error) {
	_ = s.conn.SetWriteDeadline(time.Now().Add(stallTimeout))
	n, err := s.conn.Write(data)
	s.hungUp = s.hungUp || err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
	return n, err
}

// send passes a request on, with the bytes of its body that have arrived in the same write as its head.
func (s *storeConn) send(r *http.Request, arrived int) error {
	s.unanswered.Store(true)
	start := s.head(r)
	if _, err := io.CopyN(start, r.Body, max(0, min(r.ContentLength, int64(arrived)))); err != nil {
		return err
	}
	if _, err := start.WriteTo(s); err != nil || r.ContentLength == 0 {
		return err
	}
	buffer := rawio.TakeBuffer()
	defer buffer.Return()
	if r.ContentLength > 0 {
		_, err := io.CopyBuffer(s, r.Body, buffer[:])
		return err
	}
	chunks := httputil.NewChunkedWriter(s)
	// A body that broke off gets no last chunk, or the store would keep it as a whole object.
	if _, err := io.CopyBuffer(chunks, r.Body, buffer[:]); err != nil {
		return err
	}
	if err := errors.Join(chunks.Close(), r.Trailer.Write(s)); err != nil {
		return err
	}
	_, err := io.WriteString(s, "\r\n")
	return err
}

// head changes only what is addressed to a proxy: the host, path, query and other headers are signed.
func (s *storeConn) head(r *http.Request) *bytes.Buffer {
	target := r.URL.RequestURI()
	r.Header.Del(proxyAuthorization)
	r.Header.Del("Proxy-Connection")
	if s.forwarder != nil {
		target = "http://" + r.Host + target
		authorize(r.Header, s.forwarder)
	}
	if r.ContentLength < 0 {
		r.Header.Set("Transfer-Encoding", "chunked")
	}
	head := bytes.NewBuffer(make([]byte, 0, 2<<10))
	fmt.Fprintf(head, "%s %s HTTP/1.1\r\nHost: %s\r\n", r.Method, target, r.Host)
	_ = r.Header.Write(head) // A buffer does not fail.
	head.WriteString("\r\n")
	return head
}
