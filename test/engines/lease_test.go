package engines

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store/access"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

type watchedAnswer struct {
	http.ResponseWriter
	seen func(status int)
}

func (w watchedAnswer) WriteHeader(status int) {
	w.seen(status)
	w.ResponseWriter.WriteHeader(status)
}

var _ = describeEngines("Scoped keys", all, func(engine v1alpha1.Engine) {
	It("allow all that the engine does in its prefix, and only reads on a read-only volume", func() {
		const prefix = "teams/a b/"
		minio := testenv.StartMinIO()
		proxy := testenv.StartProxy("127.0.0.1", minio.Endpoint)
		var refused atomic.Value
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			next.ServeHTTP(watchedAnswer{w, func(status int) {
				// Each lease is tried on a listing of the whole bucket, and on a copy.
				tried := strings.HasSuffix(r.URL.RawQuery, "prefix=") || strings.Contains(r.URL.Path, "/mountpoint-operator-")
				if status == http.StatusForbidden && !tried {
					refused.Store(r.Method + " " + r.RequestURI)
				}
			}}, r)
		})
		p := newPod(engine, "prefix="+prefix)
		minio.MakeBucket(p.bucket)
		p.source.S3.Endpoint, p.source.Attributes["scopeCredentials"], p.source.Attributes["renameByCopy"] = proxy.URL, "true", "true"
		identity := p.credentials
		lease := func() {
			GinkgoHelper()
			v, err := volume.Parse(p.source)
			Expect(err).NotTo(HaveOccurred())
			Eventually(func() (err error) {
				p.credentials, err = access.Lease(context.Background(), v, identity)
				return err
			}).Should(Succeed())
		}
		lease()
		p.mount()
		p.sh("mkdir -p dir/sub; echo -n text > dir/sub/new; mv dir/sub/new dir/kept; echo > gone; rm gone; head -c 20M /dev/zero > large; ls -R")
		Eventually(minio.Get).WithArguments(p.bucket, prefix+"dir/kept").Should(BeEquivalentTo("text"))
		Eventually(func() (int, error) { data, err := minio.Get(p.bucket, prefix+"large"); return len(data), err }).Should(Equal(20 << 20))
		Eventually(p.ask).Should(HaveField("Pending", 0))

		p.source.ReadOnly = true
		lease()
		p.mount()
		Expect(p.sh("ls dir >/dev/null; cat dir/kept")).To(Equal("text"))
		Expect(refused.Load()).To(BeNil())
		Expect(p.notices()).NotTo(notice(protocol.Refused, ""))
	})
})
