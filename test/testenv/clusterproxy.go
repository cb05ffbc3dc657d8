package testenv

import (
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// StartClusterProxy starts an HTTP proxy on the address ip that leads to target whatever it is asked for.
func StartClusterProxy(ip, target string) (address string, requests *atomic.Int64) {
	upstream, err := url.Parse(target)
	Expect(err).NotTo(HaveOccurred())
	requests = &atomic.Int64{}
	forward := &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Host = upstream.Host },
		Transport: &http.Transport{DisableCompression: true},
	}
	return StartServer(ip, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		defer GinkgoRecover()
		requests.Add(1)
		if r.Method != http.MethodConnect {
			forward.ServeHTTP(w, r)
			return
		}
		server, err := net.Dial("tcp", upstream.Host)
		Expect(err).NotTo(HaveOccurred())
		client, _, err := http.NewResponseController(w).Hijack()
		Expect(err).NotTo(HaveOccurred())
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
		_, _ = io.Copy(client, server)
		_ = client.Close()
	})).URL, requests
}
