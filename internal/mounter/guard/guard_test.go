package guard

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = DescribeTableSubtree("The guard", func(newServer func(http.Handler) *httptest.Server) {
	var (
		store   *httptest.Server
		network *testNetwork
		guard   *Guard
		engine  *http.Transport
		handle  http.HandlerFunc
		seen    chan *http.Request
		refused chan Operation
		failed  chan error
		// dials counts the engine's connections. Its client makes a new one when a busy machine holds it up for 50 ms.
		dials *atomic.Int32
	)
	BeforeEach(func() {
		seen, refused, failed = make(chan *http.Request, 10), make(chan Operation, 10), make(chan error, 10)
		handle = func(http.ResponseWriter, *http.Request) {}
		store = newServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			seen <- r
			handle(w, r)
		}))
		DeferCleanup(store.Close)
		endpoint, err := url.Parse(store.URL)
		Expect(err).NotTo(HaveOccurred())
		network = &testNetwork{roots: httptestRoots()}
		guard, err = Start(Config{Endpoint: endpoint, Network: network, Refused: func(o Operation) { refused <- o }, Failed: func(err error) { failed <- err }})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func() { _ = guard.Close() })
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(guard.CA())
		engine = &http.Transport{Proxy: http.ProxyURL(guard.ProxyURL()), TLSClientConfig: &tls.Config{RootCAs: roots}, DisableCompression: true}
		dials = new(atomic.Int32)
		engine.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
			dials.Add(1)
			return new(net.Dialer).DialContext(ctx, network, address)
		}
	})
	put := func(address string, header http.Header, body io.Reader) (status int, err error) {
		request, err := http.NewRequest(http.MethodPut, address, body)
		Expect(err).NotTo(HaveOccurred())
		if header != nil {
			request.Header = header
		}
		response, err := engine.RoundTrip(request)
		if err != nil {
			return 0, err
		}
		return response.StatusCode, response.Body.Close()
	}

	It("passes a request on as it was signed", func() {
		const target = "/bucket//a/../b%2Bc%20%C3%A9%3D?partNumber=1&prefix=a;b&x"
		header := http.Header{"Authorization": {"signature"}, "X-Amz-Meta-A": {"1", "2"}, "User-Agent": {"engine"}}
		handle = func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusPreconditionFailed) }
		Expect(put(store.URL+target, header.Clone(), strings.NewReader("body"))).To(Equal(http.StatusPreconditionFailed))
		header.Set("Content-Length", "4")
		Expect(seen).To(Receive(And(HaveField("RequestURI", target), HaveField("Header", header), HaveField("Host", store.Listener.Addr().String()))))
	})

	It("passes a read on in the same way on a connection that is in use, and does not take its answer for an upload's", func() {
		const target = "/bucket//a/../b%2Bc%20%C3%A9%3D?prefix=a;b&x"
		header := http.Header{"Authorization": {"signature"}, "X-Amz-Meta-A": {"1", "2"}, "User-Agent": {"engine"}}
		handle = func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPut {
				w.WriteHeader(http.StatusInternalServerError)
			}
		}
		Expect(put(store.URL+"/bucket/key", nil, nil)).To(Equal(http.StatusInternalServerError))
		connections := map[string]bool{(<-seen).RemoteAddr: true}
		for _, method := range []string{http.MethodGet, http.MethodHead, http.MethodGet} {
			request, err := http.NewRequest(method, store.URL+target, nil)
			Expect(err).NotTo(HaveOccurred())
			request.Header = header.Clone()
			response, err := engine.RoundTrip(request)
			Expect(err).NotTo(HaveOccurred())
			Expect(response.Body.Close()).To(Succeed())
			passed := <-seen
			Expect(passed).To(And(HaveField("Method", method), HaveField("RequestURI", target), HaveField("Header", header),
				HaveField("Host", store.Listener.Addr().String())))
			connections[passed.RemoteAddr] = true
		}
		Expect(connections).To(HaveLen(int(dials.Load())))
		Expect(len(connections)).To(BeNumerically("<", 4))
		Expect(guard.Traffic().Unfinished).To(ConsistOf("/bucket/key"))
		Expect(put(store.URL+"/bucket/key?renameObject", nil, nil)).To(Equal(http.StatusNotImplemented))
	})

	It("counts what the store takes of an upload, after a failure too, but not endless retries", func() {
		var status atomic.Int64
		handle = func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(int(status.Load()))
		}
		moves := func(answer int) bool {
			status.Store(int64(answer))
			before := guard.Traffic().Progress
			Expect(put(store.URL+"/bucket/a%20b?partNumber=1", nil, strings.NewReader("body"))).To(Equal(answer))
			return guard.Traffic().Progress != before
		}
		Expect([]bool{moves(500), moves(500), moves(503), moves(500)}).To(Equal([]bool{true, true, true, false}))
		Expect(guard.Traffic()).To(And(HaveField("Unfinished", ConsistOf("/bucket/a b")), HaveField("Sending", false)))
		Expect(moves(200)).To(BeTrue())
		Expect(guard.Traffic().Unfinished).To(BeEmpty())
	})

	It("streams a body", func() {
		body, writer := io.Pipe()
		handle = func(_ http.ResponseWriter, r *http.Request) {
			_, _ = io.CopyN(io.Discard, r.Body, 1)
			_ = writer.Close()
			_, _ = io.Copy(io.Discard, r.Body)
		}
		// This body ends only when the store has had its start.
		go func() { _, _ = writer.Write(make([]byte, 1<<20)) }()
		Expect(put(store.URL+"/bucket/key", nil, body)).To(Equal(http.StatusOK))
	})

	It("carries bodies of any size whole, both ways, on one connection", func() {
		handle = func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			w.Header().Set("Sum", r.Trailer.Get("Sum"))
			_, _ = w.Write(body)
		}
		random := rand.NewChaCha8([32]byte{})
		connections := map[string]bool{}
		for _, size := range []int{1, 0, readSize - 200, readSize, readSize + 1, copySize, 3*copySize + 7, 2} {
			for _, chunked := range []bool{false, true} {
				body := make([]byte, size)
				_, _ = random.Read(body)
				request, err := http.NewRequest(http.MethodPut, store.URL+"/bucket/key", bytes.NewReader(body))
				Expect(err).NotTo(HaveOccurred())
				if chunked && size > 0 {
					request.ContentLength, request.Trailer = -1, http.Header{"Sum": {"sum"}}
				}
				response, err := engine.RoundTrip(request)
				Expect(err).NotTo(HaveOccurred())
				echo, err := io.ReadAll(response.Body)
				Expect(errors.Join(err, response.Body.Close())).To(Succeed())
				Expect(bytes.Equal(echo, body)).To(BeTrue(), "%d bytes came back as %d", size, len(echo))
				Expect(response.Header.Get("Sum")).To(Equal(request.Trailer.Get("Sum")))
				connections[(<-seen).RemoteAddr] = true
			}
		}
		Expect(connections).To(HaveLen(int(dials.Load())))
		Expect(len(connections)).To(BeNumerically("<", 4))
	})

	DescribeTable("does not let the store take a body that broke off for a whole one", func(length int) {
		body, writer := io.Pipe()
		ended := make(chan error, 1)
		handle = func(_ http.ResponseWriter, r *http.Request) {
			writer.CloseWithError(errors.New("the engine died"))
			_, err := io.Copy(io.Discard, r.Body)
			ended <- err
		}
		go func() { _, _ = writer.Write(make([]byte, 1<<20)) }()
		request, err := http.NewRequest(http.MethodPut, store.URL+"/bucket/key", body)
		Expect(err).NotTo(HaveOccurred())
		request.ContentLength = int64(length)
		Expect(engine.RoundTrip(request)).Error().To(HaveOccurred())
		Eventually(ended).Should(Receive(HaveOccurred()))
	}, Entry("with a length", 2<<20), Entry("in chunks", -1))

	DescribeTable("passes on what the store said before it reset the connection", func(missing int, outcome OmegaMatcher) {
		const size = 32 << 10
		started := make(chan struct{})
		handle = func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = fmt.Fprintf(conn, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", size+missing, make([]byte, size))
			<-started
			if secure, ok := conn.(*tls.Conn); ok {
				conn = secure.NetConn()
			}
			_ = conn.(*net.TCPConn).SetLinger(0)
			_ = conn.Close()
		}
		response, err := (&http.Client{Transport: engine}).Get(store.URL + "/bucket/key")
		Expect(err).NotTo(HaveOccurred())
		_, err = io.CopyN(io.Discard, response.Body, size-1)
		close(started)
		Expect(err).NotTo(HaveOccurred())
		_, err = io.ReadAll(response.Body)
		Expect(err).To(outcome)
		Expect(response.Body.Close()).To(Succeed())
	}, Entry("whole", 0, Succeed()), Entry("cut short", 1, MatchError(io.ErrUnexpectedEOF)))

	It("lets go of a store that has stopped reading", func() {
		network.impatient = true
		done := make(chan struct{})
		defer close(done)
		handle = func(http.ResponseWriter, *http.Request) { <-done }
		Expect(put(store.URL+"/bucket/key", nil, bytes.NewReader(make([]byte, 64<<20)))).Error().To(HaveOccurred())
	})

	It("delivers a refusal that comes before the end of the body", func() {
		handle = func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			_, _ = io.WriteString(conn, "HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
			_ = conn.Close()
		}
		body := make([]byte, 16<<20)
		for range 30 {
			Expect(put(store.URL+"/bucket/key", nil, bytes.NewReader(body))).To(Equal(http.StatusForbidden))
			<-seen
		}
	})

	It("lets the store ask for a body, and does not wait for one that it refuses", func() {
		engine.ExpectContinueTimeout = time.Hour
		handle = func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }
		header := http.Header{"Expect": {"100-continue"}}
		Expect(put(store.URL+"/bucket/key", header, strings.NewReader("body"))).To(Equal(http.StatusOK))
		Expect(put(store.URL+"/bucket/key?renameObject", header, strings.NewReader("body"))).To(Equal(http.StatusNotImplemented))
	})

	It("ends a connection when the store does, without calling that a failure", func() {
		handle = func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Connection", "close") }
		for range 3 {
			Expect(put(store.URL+"/bucket/key", nil, nil)).To(Equal(http.StatusOK))
		}
		Expect(failed).To(BeEmpty())
	})

	It("hangs up on both sides when it is closed", func() {
		hungUp := make(chan struct{})
		handle = func(_ http.ResponseWriter, r *http.Request) {
			_ = guard.Close()
			<-r.Context().Done()
			close(hungUp)
		}
		Expect(put(store.URL+"/bucket/key", nil, nil)).Error().To(HaveOccurred())
		Eventually(hungUp).Should(BeClosed())
		Expect(failed).To(BeEmpty())
	})

	DescribeTable("signs in to the cluster's proxy", func(start func(passed *atomic.Int64) *url.URL) {
		var passed atomic.Int64
		address := start(&passed)
		network.useProxy(*address, "wrong")
		status, _ := put(store.URL+"/bucket/key", nil, nil)
		Expect(status).NotTo(Equal(http.StatusOK))
		Expect(seen).To(BeEmpty())

		engine.CloseIdleConnections()
		network.useProxy(*address, proxyPassword)
		Expect(put(store.URL+"/bucket/a%20b?x", nil, strings.NewReader("body"))).To(Equal(http.StatusOK))
		Expect(seen).To(Receive(And(HaveField("RequestURI", "/bucket/a%20b?x"), HaveField("Header", Not(HaveKey(proxyAuthorization))))))
		Expect(passed.Load()).To(BeEquivalentTo(1))
	},
		Entry("of HTTP", httpProxy(httptest.NewServer)),
		Entry("of HTTPS", httpProxy(httptest.NewTLSServer)),
		Entry("of SOCKS", socksProxy),
	)

	It("answers a rename and an append itself, also after other requests", func() {
		Expect(put(store.URL+"/bucket/key", nil, strings.NewReader("body"))).To(Equal(http.StatusOK))
		Expect(seen).To(Receive())
		Expect(put(store.URL+"/bucket/key?renameObject", nil, nil)).To(Equal(http.StatusNotImplemented))
		Expect(refused).To(Receive(Equal(Rename)))
		Expect(put(store.URL+"/bucket/key", http.Header{"x-amz-write-offset-bytes": {"0"}}, strings.NewReader(strings.Repeat("x", 8<<20)))).To(Equal(http.StatusNotImplemented))
		Expect(refused).To(Receive(Equal(Append)))
		Expect(seen).To(BeEmpty())
	})

	It("serves only the engine, and only for the store", func() {
		forbidden := func(status int, err error) bool {
			return status >= 400 || err != nil && strings.Contains(err.Error(), "Forbidden") || err != nil && strings.Contains(err.Error(), "Proxy Authentication")
		}
		other := newServer(store.Config.Handler)
		DeferCleanup(other.Close)
		Expect(forbidden(put(other.URL+"/bucket/key", nil, nil))).To(BeTrue())
		engine.Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: guard.ProxyURL().Host})
		Expect(forbidden(put(store.URL+"/bucket/key", nil, nil))).To(BeTrue())
		Expect(seen).To(BeEmpty())
		Expect(failed).To(BeEmpty())
	})

	It("sends nothing to a store whose certificate it does not trust", func() {
		network.roots = x509.NewCertPool()
		status, _ := put(store.URL+"/bucket/key", nil, nil)
		if store.TLS == nil {
			Expect(status).To(Equal(http.StatusOK))
			return
		}
		Expect(failed).To(Receive(MatchError(ContainSubstring("unknown authority"))))
		Expect(seen).To(BeEmpty())
	})

	It("drops the connection when the store does", func() {
		handle = func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
		Expect(put(store.URL+"/bucket/key", nil, nil)).Error().To(HaveOccurred())
		Expect(failed).To(Receive())
	})
},
	Entry("over HTTP", httptest.NewServer),
	Entry("over TLS", httptest.NewTLSServer),
)

var _ = DescribeTable("The host that the engine has signed reaches the store", func(endpoint, requested, signed string) {
	hosts := make(chan string, 1)
	store := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { hosts <- r.Host }))
	DeferCleanup(store.Close)
	guard, err := Start(Config{Endpoint: &url.URL{Scheme: "http", Host: endpoint}, Network: &testNetwork{onlyServer: store.Listener.Addr().String()}, Failed: func(error) {}})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(guard.Close)
	engine, err := net.Dial("tcp", guard.ProxyURL().Host)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(engine.Close)
	Expect(fmt.Fprintf(engine, "GET http://%s/key HTTP/1.1\r\nHost: %s\r\nProxy-Authorization: %s\r\n\r\n",
		requested, signed, basicAuth(guard.ProxyURL().User))).Error().NotTo(HaveOccurred())
	Eventually(hosts).Should(Receive(Equal(signed)))
},
	Entry(nil, "store.test", "store.test:80", "store.test"),
	Entry(nil, "store.test", "bucket.store.test:80", "bucket.store.test"),
	Entry(nil, "store.test:80", "store.test:80", "store.test:80"),
	Entry(nil, "store.test:8080", "store.test:8080", "store.test:8080"),
)

var _ = DescribeTable("The store's hosts", func(endpoint, host string, want bool) {
	address, err := url.Parse(endpoint)
	Expect(err).NotTo(HaveOccurred())
	Expect((&Guard{config: Config{Endpoint: address}}).isStore(host)).To(Equal(want))
},
	Entry(nil, "https://S3.example.com", "s3.example.com:443", true),
	Entry(nil, "https://s3.example.com:443", "bucket.s3.example.com", true),
	Entry(nil, "http://[fd00::1]:9000", "[fd00::1]:9000", true),
	Entry(nil, "https://s3.example.com", "s3.example.com:80", false),
	Entry(nil, "https://s3.example.com", "not-s3.example.com", false),
	Entry(nil, "http://192.0.2.1", "name.192.0.2.1", false),
)
