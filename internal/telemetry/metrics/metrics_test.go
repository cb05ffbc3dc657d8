package metrics

import (
	"context"
	"crypto/tls"
	"io"
	"net/http"
	"sync/atomic"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

func TestMetrics(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Metrics")
}

type countingTransport struct {
	http.RoundTripper
	count *atomic.Int32
}

func (t countingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	t.count.Add(1)
	return t.RoundTripper.RoundTrip(req)
}

// serve starts a metrics server that asks the API server as config, and returns its address.
func serve(config *rest.Config) string {
	GinkgoHelper()
	httpClient, err := rest.HTTPClientFor(config)
	Expect(err).NotTo(HaveOccurred())
	server, err := metricsserver.NewServer(ServerOptions("127.0.0.1:0"), config, httpClient)
	Expect(err).NotTo(HaveOccurred())
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- server.Start(ctx) }()
	DeferCleanup(func() error {
		cancel()
		return <-done
	})
	bound, ok := server.(interface{ GetBindAddr() string })
	Expect(ok).To(BeTrue())
	Eventually(bound.GetBindAddr, "1m").ShouldNot(BeEmpty())
	return bound.GetBindAddr()
}

func scrape(url, token string) (int, string) {
	GinkgoHelper()
	var next http.RoundTripper = &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	if token != "" {
		next = transport.NewBearerAuthRoundTripper(token, next)
	}
	response, err := (&http.Client{Transport: next}).Get(url + "/metrics")
	Expect(err).NotTo(HaveOccurred())
	defer func() { _ = response.Body.Close() }()
	body, _ := io.ReadAll(response.Body) // a TLS server resets a plain connection after its answer
	return response.StatusCode, string(body)
}

var _ = Describe("The metrics server", Ordered, func() {
	var (
		api              *testenv.APIServer
		address          string
		reader, stranger string
		reviews          atomic.Int32
	)

	tokenOf := func(ctx context.Context, name string) string {
		account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
		Expect(api.Client.Create(ctx, account)).To(Succeed())
		request := &authenticationv1.TokenRequest{}
		Expect(api.Client.SubResource("token").Create(ctx, account, request)).To(Succeed())
		return request.Status.Token
	}

	BeforeAll(func(ctx context.Context) {
		api = testenv.StartAPIServer()
		name := metav1.ObjectMeta{Name: "reader"}
		Expect(api.Client.Create(ctx, &rbacv1.ClusterRole{ObjectMeta: name,
			Rules: []rbacv1.PolicyRule{{NonResourceURLs: []string{"/metrics"}, Verbs: []string{"get"}}}})).To(Succeed())
		Expect(api.Client.Create(ctx, &rbacv1.ClusterRoleBinding{ObjectMeta: name,
			RoleRef:  rbacv1.RoleRef{Kind: "ClusterRole", Name: "reader"},
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: "reader"}}})).To(Succeed())
		reader, stranger = tokenOf(ctx, "reader"), tokenOf(ctx, "stranger")
		config := rest.CopyConfig(api.Config)
		config.Wrap(func(next http.RoundTripper) http.RoundTripper { return countingTransport{next, &reviews} })
		address = serve(config)
	})

	It("serves a caller who may get /metrics, and reviews it once for many scrapes", func() {
		for range 3 {
			status, body := scrape("https://"+address, reader)
			Expect(status).To(Equal(http.StatusOK))
			Expect(body).To(ContainSubstring("# HELP "))
		}
		Expect(reviews.Load()).To(BeEquivalentTo(2))
	})

	DescribeTable("refuses", func(scheme string, token *string, want int) {
		status, body := scrape(scheme+"://"+address, *token)
		Expect(status).To(Equal(want))
		Expect(body).NotTo(ContainSubstring("# HELP "))
	},
		Entry("no token", "https", new(""), http.StatusUnauthorized),
		Entry("an invalid token", "https", new("nonsense"), http.StatusUnauthorized),
		Entry("an account without the right", "https", &stranger, http.StatusForbidden),
		Entry("plain HTTP", "http", &reader, http.StatusBadRequest),
	)

	It("serves nobody while it may not review tokens", func() {
		powerless, err := api.AddUser(envtest.User{Name: "powerless"}, nil)
		Expect(err).NotTo(HaveOccurred())
		status, _ := scrape("https://"+serve(powerless.Config()), reader)
		Expect(status).To(Equal(http.StatusInternalServerError))
	})
})
