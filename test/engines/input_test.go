package engines

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// proxyWithPassword returns the host and port of a proxy to the store that wants the password "p@ss/".
func proxyWithPassword() string {
	upstream, err := url.Parse(store.Endpoint)
	Expect(err).NotTo(HaveOccurred())
	forward := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Host = upstream.Host }, Transport: &http.Transport{DisableCompression: true}}
	return strings.TrimPrefix(testenv.StartServer("127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte("user:p@ss/")) {
			w.WriteHeader(http.StatusProxyAuthRequired)
			return
		}
		forward.ServeHTTP(w, r)
	})).URL, "http://")
}

var _ = describeEngines("Input as people type it", all, func(engine v1alpha1.Engine) {
	It("takes a read-only volume through a proxy with an encoded password, and names a wrong one", func() {
		p, proxy := newPod(engine, "read-only"), proxyWithPassword()
		store.Put(p.bucket, "file", []byte("text"))
		p.source.S3.Endpoint = "http://" + deadEnd()
		p.credentials.Env = map[string]string{"HTTP_PROXY": "http://user:wrong@" + proxy}
		Expect(p.cause()).To(And(ContainSubstring("password in the proxy's address"), Not(MatchRegexp(`\{|0x[0-9a-f]`))))

		p.credentials.Env["HTTP_PROXY"] = "http://user:p%40ss%2F@" + proxy
		p.mount()
		Expect(p.sh("cat file")).To(Equal("text"))
	})

	It("mounts an endpoint in capitals, a URI as the prefix, and past a proxy that NO_PROXY rules out by port", func() {
		p := newPod(engine, "read-only")
		store.Put(p.bucket, "p/file", []byte("text"))
		// Loopback is never proxied, so this is the store under this machine's other name.
		address := strings.Replace(store.Endpoint, "http://127.0.0.1", "0.0.0.0", 1)
		p.source.S3.Endpoint = "HTTP://" + address
		p.source.MountOptions = append(p.source.MountOptions, "prefix=s3://"+p.bucket+"/p/")
		p.credentials.Env = map[string]string{"HTTP_PROXY": "http://" + proxyWithPassword(), "NO_PROXY": "*.example.com, " + address}
		p.mount()
		Expect(p.sh("cat file")).To(Equal("text"))
	})

	It("never leaves files behind that an earlier release stored under a URI as the prefix", func() {
		p, front := newPod(engine), testenv.StartProxy("127.0.0.1", store.Endpoint)
		former := "s3://" + p.bucket + "/p/"
		// The test's store cannot keep two slashes in a row, as Amazon S3 does.
		front.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Query().Get("prefix") != former {
				next.ServeHTTP(w, r)
				return
			}
			_, _ = io.WriteString(w, "<ListBucketResult><IsTruncated>false</IsTruncated><Contents><Key>"+former+
				`old</Key><Size>1</Size><ETag>"1"</ETag><LastModified>2026-01-01T00:00:00.000Z</LastModified></Contents></ListBucketResult>`)
		})
		p.source.S3.Endpoint, p.source.MountOptions = front.URL, append(p.source.MountOptions, "prefix="+former)
		if engine != mountpoint {
			Expect(p.cause()).To(ContainSubstring("has objects under the whole text of prefix"))
			return
		}
		p.mount()
		Expect(p.sh("echo *")).To(Equal("old"))
		Eventually(p.notices).Should(notice(protocol.FormerPrefix, "move them there"))
	})

	It("takes no refusal of its keys for proof that an earlier release stored nothing", func() {
		p, front := newPod(engine), testenv.StartProxy("127.0.0.1", store.Endpoint)
		former := "s3://" + p.bucket + "/p/"
		front.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Query().Get("prefix") == former {
				testenv.WriteS3Error(w, http.StatusBadRequest, "ExpiredToken")
			} else {
				next.ServeHTTP(w, r)
			}
		})
		p.source.S3.Endpoint, p.source.MountOptions = front.URL, append(p.source.MountOptions, "prefix="+former)
		Expect(p.cause()).To(ContainSubstring("ExpiredToken"))
	})

	It("names the bucket in an endpoint as the cause", func() {
		p := newPod(engine)
		p.source.S3.Endpoint += "/" + p.bucket
		Expect(p.cause()).To(ContainSubstring("take the bucket's name out of the endpoint's path"))
	})
})

var _ = describeEngines("A read that the store refuses", all, func(engine v1alpha1.Engine) {
	DescribeTable("is reported", func(script string, refuses func(*http.Request) bool) {
		p, front := newPod(engine, "aws-max-attempts=1"), testenv.StartProxy("127.0.0.1", store.Endpoint)
		store.Put(p.bucket, "dir/file", []byte("text"))
		p.source.S3.Endpoint = front.URL
		p.mount()
		front.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if refuses(r) {
				testenv.WriteS3Error(w, http.StatusForbidden, "AccessDenied")
			} else {
				next.ServeHTTP(w, r)
			}
		})
		Expect(p.try(script)).Error().To(HaveOccurred())
		Eventually(p.notices).Should(notice(protocol.Refused, "a read failed: the store denies access"))
	},
		Entry("for keys that have lost every right", "ls dir", func(*http.Request) bool { return true }),
		Entry("for keys that may only list", "cat dir/file", func(r *http.Request) bool { return !r.URL.Query().Has("list-type") }),
	)
})

var _ = describeEngines("A read that the store does not answer", all, func(engine v1alpha1.Engine) {
	It("is reported", func() {
		p, front := newPod(engine, "aws-max-attempts=1"), testenv.StartProxy("127.0.0.1", store.Endpoint)
		p.source.S3.Endpoint = front.URL
		store.Put(p.bucket, "dir/file", []byte("text"))
		p.mount()
		front.Cut()
		Expect(p.try("cat dir/file")).Error().To(HaveOccurred())
		Eventually(p.notices).Should(notice(protocol.Refused, "a read failed: the store did not answer"))
	})
})

var _ = describeEngines("A read of an archived object", all, func(engine v1alpha1.Engine) {
	It("is reported", func() {
		p, front := newPod(engine, "aws-max-attempts=1"), testenv.StartProxy("127.0.0.1", store.Endpoint)
		p.source.S3.Endpoint = front.URL
		store.Put(p.bucket, "file", []byte("text"))
		front.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/file") {
				testenv.WriteS3Error(w, http.StatusForbidden, "InvalidObjectState")
				return
			}
			w.Header().Set("X-Amz-Storage-Class", "GLACIER")
			next.ServeHTTP(w, r)
		})
		p.mount()
		Expect(p.try("cat file")).Error().To(HaveOccurred())
		Eventually(p.notices).Should(notice(protocol.Refused, "a read failed: the object is archived"))
	})
})
