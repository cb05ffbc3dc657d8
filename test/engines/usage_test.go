package engines

import (
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var _ = describeEngines("A volume's usage", []v1alpha1.Engine{mountpoint, s3fs}, func(engine v1alpha1.Engine) {
	It("has its requests, bytes, latency and errors", func() {
		proxy := testenv.StartProxy("127.0.0.1", store.Endpoint)
		distant, p := proxy.Distant(store), newPod(engine, "aws-max-attempts=1")
		distant.Put(p.bucket, "file", mib)
		distant.Put(p.bucket, "forbidden", 1)
		p.source.S3.Endpoint = proxy.URL
		p.mount()
		p.sh("cat file >/dev/null; dd if=/dev/zero of=new bs=1000 count=1 conv=fsync; ls; test ! -e missing; rm new")
		Eventually(func(g Gomega) {
			usage := p.usage()
			g.Expect([]uint64{usage.Received, usage.Sent}).To(Equal([]uint64{mib, 1000}))
			for _, operation := range protocol.Operations() {
				calls := usage.Calls[operation]
				g.Expect(calls.Answers).To(And(BeNumerically(">", 0), BeNumerically("<=", calls.Requests)), string(operation))
				g.Expect(calls.Errors).To(BeZero(), string(operation))
				g.Expect(calls.Wait).To(BeNumerically(">=", time.Duration(calls.Answers)*25*time.Millisecond), string(operation))
			}
		}).Should(Succeed())

		By("being refused")
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method == http.MethodGet && r.URL.RawQuery == "" {
				testenv.WriteS3Error(w, http.StatusForbidden, "AccessDenied")
				return
			}
			next.ServeHTTP(w, r)
		})
		Expect(p.try("cat forbidden")).Error().To(HaveOccurred())
		Eventually(p.usage).Should(HaveField("Calls", HaveKeyWithValue(protocol.Get, HaveField("Errors", BeNumerically(">", 0)))))
	})
})
