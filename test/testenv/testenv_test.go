package testenv_test

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

func TestTestenv(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "testenv")
}

var _ = Describe("the fault proxy", func() {
	It("passes signed requests over TLS, and fails them only while a fault is on", func(ctx SpecContext) {
		store := testenv.StartS3()
		Expect(store.Buckets()).To(BeEmpty())
		bucket := store.NewBucket()
		store.Put(bucket, "a b/c+d", []byte("text"))

		proxy := testenv.StartProxy("127.0.0.1", store.Endpoint, testenv.WithTLS())
		roots := x509.NewCertPool()
		Expect(roots.AppendCertsFromPEM(proxy.CA)).To(BeTrue())
		head := func() error {
			_, err := store.Client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &bucket, Key: new("a b/c+d")}, func(o *s3.Options) {
				o.BaseEndpoint, o.RetryMaxAttempts = &proxy.URL, 1
				o.HTTPClient = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
			})
			return err
		}
		Expect(head()).To(Succeed())

		proxy.Cut()
		Expect(head()).NotTo(Succeed())
		proxy.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			testenv.WriteS3Error(w, http.StatusForbidden, "AccessDenied")
		})
		Expect(head()).To(MatchError(ContainSubstring("403")))
		proxy.Restore()
		Expect(head()).To(Succeed())
		Expect(proxy.Requests()).To(BeEquivalentTo(4))
	})
})
