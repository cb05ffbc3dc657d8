package engines

import (
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var _ = describeEngines("Credentials", all, func(engine v1alpha1.Engine) {
	It("rotate under a running engine", func() {
		p := newPod(engine)
		store.Put(p.bucket, "file", []byte("text"))
		p.mount()
		Expect(p.sh("cat file")).To(Equal("text"))
		// The test's store has one key, so the proof that a new one is used is that it is refused.
		p.credentials.Keys.ID = "rotated-key"
		p.sendCredentials()
		Eventually(func() error { _, err := p.try("ls; cat file"); return err }).WithPolling(time.Second).Should(HaveOccurred())
	})

	It("get a new secret under the same id", func() {
		p := newPod(engine, "aws-max-attempts=1", "prefix=team/")
		store.Put(p.bucket, "team/file", []byte("text"))
		p.mount()
		read := func() error { _, err := p.try("ls && cat file && ls"); return err }
		Expect(read()).To(Succeed())
		for _, step := range []struct {
			secret  string
			outcome OmegaMatcher
		}{{"another-secret", HaveOccurred()}, {store.SecretKey, Succeed()}} {
			p.credentials.Keys.Secret = step.secret
			p.sendCredentials()
			Eventually(read).WithPolling(300 * time.Millisecond).Should(step.outcome)
		}
	})

	It("are renewed with the latest token before they end", func() {
		var valid atomic.Value
		valid.Store("first-token")
		exchange := &testenv.TokenExchange{AccessKey: store.AccessKey, SecretKey: store.SecretKey, Lifetime: 6 * time.Second,
			Check: func(role, token string) error {
				if role != "arn:aws:iam::111122223333:role/reader" || token != valid.Load() {
					return errors.New("the token " + token + " is not valid")
				}
				return nil
			}}
		sts := testenv.StartServer("127.0.0.1", exchange, testenv.WithTLS())
		p := newPod(engine)
		p.source.S3.STSEndpoint = sts.URL
		p.credentials = protocol.Credentials{Description: "service account a/b", CA: string(sts.CA),
			WebIdentity: &protocol.WebIdentity{RoleARN: "arn:aws:iam::111122223333:role/reader", Token: "stolen-token"}}
		Expect(p.cause()).To(And(ContainSubstring("the token [redacted] is not valid"), ContainSubstring("trust policy")))

		p.credentials.WebIdentity.Token = "first-token"
		p.mount()
		p.credentials.WebIdentity.Token = "second-token"
		p.sendCredentials()
		p.ask()
		valid.Store("second-token")
		granted := exchange.Granted()
		Eventually(func() int64 { p.sh("ls"); return exchange.Granted() }).WithPolling(300 * time.Millisecond).Should(BeNumerically(">", granted))
		Expect(p.notices()).To(BeEmpty())
	})
})

// deadEnd returns the address of a server that drops every request, so that only the way through
// a proxy works. Loopback is never proxied, so the address has this machine's other name.
func deadEnd() string {
	server := testenv.StartServer("127.0.0.1", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	return strings.Replace(server.URL, "http://127.0.0.1", "0.0.0.0", 1)
}

var _ = describeEngines("The cluster's proxy", all, func(engine v1alpha1.Engine) {
	It("carries the requests, and not those for credentials", func() {
		p := newPod(engine)
		address, requests := testenv.StartClusterProxy("127.0.0.1", store.Endpoint)
		p.source.S3.Endpoint = "http://" + deadEnd()
		p.credentials.Env = map[string]string{"HTTP_PROXY": address}
		for _, guard := range []string{"true", "false"} {
			if engine == mountpoint {
				p.source.Attributes["storeGuard"] = guard
			}
			p.mount()
			p.sh("echo -n text > " + guard)
			Eventually(p.object(guard)).Should(BeEquivalentTo("text"))
		}
		Expect(requests.Load()).To(BeNumerically(">", 2))
	})
})

var _ = describeEngines("The store guard", []v1alpha1.Engine{mountpoint}, func(engine v1alpha1.Engine) {
	rename := func(p *pod) error {
		store.Put(p.bucket, "model", []byte("good"))
		store.Put(p.bucket, "model.tmp", []byte("better"))
		p.mount()
		_, err := p.try("mv model.tmp model")
		return err
	}
	expectIntact := func(p *pod) {
		GinkgoHelper()
		Expect(rename(p)).To(MatchError(ContainSubstring("not implemented")))
		Expect(p.object("model")()).To(BeEquivalentTo("good"))
		Expect(p.object("model.tmp")()).To(BeEquivalentTo("better"))
	}

	It("is needed: without it, a rename on this store empties the target", func() {
		p := newPod(engine)
		p.source.Attributes["storeGuard"] = "false"
		Expect(rename(p)).To(Succeed())
		Expect(p.object("model")()).To(BeEmpty())
	})

	It("keeps both objects of a rename", func() { expectIntact(newPod(engine)) })

	It("does so over TLS, behind the cluster's proxy", func() {
		p := newPod(engine)
		secure := testenv.StartProxy("127.0.0.1", store.Endpoint, testenv.WithTLS(), testenv.WithCertificateFor("0.0.0.0"))
		address, requests := testenv.StartClusterProxy("127.0.0.1", secure.URL)
		p.source.S3.Endpoint, p.credentials.CA = "https://"+deadEnd(), string(secure.CA)
		p.source.Attributes["mountpointEnv.HTTPS_PROXY"] = strings.TrimPrefix(address, "http://")
		expectIntact(p)
		Expect(requests.Load()).To(BeNumerically(">", 0))
	})

	It("stores a large file whole under incremental-upload, and refuses to append to it", func() {
		p := newPod(engine, "incremental-upload")
		p.mount()
		p.sh("head -c 20M /dev/zero > log")
		Expect(p.try("echo more >> log")).Error().To(HaveOccurred())
		Eventually(p.object("log")).Should(HaveLen(20 << 20))
	})
})
