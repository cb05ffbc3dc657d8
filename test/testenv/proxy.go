package testenv

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// Interceptor handles a request to a Proxy. It calls next to pass the request on to S3.
type Interceptor func(w http.ResponseWriter, r *http.Request, next http.Handler)

// Proxy stands in front of an S3 server and injects faults. Signatures stay valid through it.
type Proxy struct {
	*Server
	interceptor atomic.Pointer[Interceptor]
	requests    atomic.Int64
}

// StartProxy starts a proxy on the address ip for the S3 server at target. It starts without a fault.
func StartProxy(ip, target string, options ...ServerOption) *Proxy {
	GinkgoHelper()
	upstream, err := url.Parse(target)
	Expect(err).NotTo(HaveOccurred())
	transport := &http.Transport{MaxIdleConnsPerHost: 64, DisableCompression: true}
	DeferCleanup(transport.CloseIdleConnections)
	next := &httputil.ReverseProxy{
		// The Host header is signed, so only the address changes.
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = upstream.Scheme, upstream.Host },
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0),
	}
	proxy := &Proxy{}
	proxy.Restore()
	proxy.Server = StartServer(ip, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		proxy.requests.Add(1)
		(*proxy.interceptor.Load())(w, r, next)
	}), options...)
	return proxy
}

// Requests counts the requests that have come in.
func (p *Proxy) Requests() int64 { return p.requests.Load() }

// Intercept replaces the current fault with a handler of the caller's.
func (p *Proxy) Intercept(interceptor Interceptor) { p.interceptor.Store(&interceptor) }

// Restore ends the current fault.
func (p *Proxy) Restore() {
	p.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) })
}

// Slow holds back each PUT and POST, that is each step of an upload, for delay.
func (p *Proxy) Slow(delay time.Duration) {
	p.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut || r.Method == http.MethodPost {
			select {
			case <-time.After(delay):
			case <-r.Context().Done():
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

// RefuseUploads answers each PUT and POST with 503, and passes the rest on.
func (p *Proxy) RefuseUploads() {
	p.RefuseUploadsWith(http.StatusServiceUnavailable, "ServiceUnavailable")
}

// RefuseUploadsWith is RefuseUploads with another error, such as 403 and "AccessDenied".
func (p *Proxy) RefuseUploadsWith(status int, code string) {
	p.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut || r.Method == http.MethodPost {
			// An answer in mid-body would reach the client as a broken connection.
			_, _ = io.Copy(io.Discard, r.Body)
			WriteS3Error(w, status, code)
			return
		}
		next.ServeHTTP(w, r)
	})
}

// Cut drops every open connection, and each new one without an answer.
func (p *Proxy) Cut() {
	p.Intercept(func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
	p.server.CloseClientConnections()
}

// WriteS3Error answers as S3 does when it refuses a request, such as with 403 and "AccessDenied".
func WriteS3Error(w http.ResponseWriter, status int, code string) {
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, "<Error><Code>"+code+"</Code><Message>injected by the test</Message></Error>")
}
