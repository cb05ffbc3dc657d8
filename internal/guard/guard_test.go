package guard

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = DescribeTableSubtree("The guard", func(newServer func(http.Handler) *httptest.Server) {
	var (
		store   *httptest.Server
		guard   *Guard
		engine  *http.Transport
		handle  http.HandlerFunc
		seen    chan *http.Request
		refused chan Operation
		failed  chan error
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
		upstream, _ := store.Client().Transport.(*http.Transport)
		upstream.DisableCompression = true
		guard, err = Start(Config{Endpoint: endpoint, Transport: upstream, Refused: func(o Operation) { refused <- o }, Failed: func(err error) { failed <- err }})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(guard.Close)
		roots := x509.NewCertPool()
		roots.AppendCertsFromPEM(guard.CA())
		engine = &http.Transport{Proxy: http.ProxyURL(guard.ProxyURL()), TLSClientConfig: &tls.Config{RootCAs: roots}, DisableCompression: true}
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

	It("answers a rename and an append itself", func() {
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

	It("drops the connection when the store does", func() {
		handle = func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
		Expect(put(store.URL+"/bucket/key", nil, nil)).Error().To(HaveOccurred())
		Expect(failed).To(Receive())
	})
},
	Entry("over HTTP", httptest.NewServer),
	Entry("over TLS", httptest.NewTLSServer),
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
