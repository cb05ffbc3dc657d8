package guard

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/credentials"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("A guard that signs", func() {
	var (
		config   SignerConfig
		received chan *http.Request
		key      string
	)
	BeforeEach(func() {
		received, key = make(chan *http.Request, 1), ""
		store := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { received <- r.Clone(r.Context()) }))
		DeferCleanup(store.Close)
		address, err := url.Parse(store.URL + "/real")
		Expect(err).NotTo(HaveOccurred())
		config = SignerConfig{
			Address: address, Bucket: "real", Prefix: "team/", Region: "here", Client: store.Client(),
			Keys:    credentials.NewStaticCredentialsProvider("REAL", "secret", "token"),
			Headers: http.Header{}, ObjectHeaders: http.Header{"X-Amz-Storage-Class": {"COLD"}},
		}
	})
	send := func(method, target string, headers ...string) int {
		GinkgoHelper()
		endpoint, err := Listen(NewSigner(config), func(error) {})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(endpoint.Close)
		request, err := http.NewRequest(method, endpoint.URL+target, strings.NewReader(""))
		Expect(err).NotTo(HaveOccurred())
		request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential="+key+endpoint.Key+"/date")
		for i := 0; i < len(headers); i += 2 {
			request.Header.Set(headers[i], headers[i+1])
		}
		response, err := http.DefaultTransport.RoundTrip(request)
		Expect(err).NotTo(HaveOccurred())
		Expect(io.ReadAll(response.Body)).To(BeEmpty())
		Expect(response.Body.Close()).To(Succeed())
		return response.StatusCode
	}

	It("sends a request with the real names and keys, and only the headers that it knows", func() {
		Expect(send(http.MethodPut, "/bucket/team/a%20b%2B%3F%23%25", CopySource, "/bucket/team/c%20d", "X-Amz-Meta-Mode", "420", "X-Amz-Acl", "public-read")).To(Equal(http.StatusOK))
		got := <-received
		Expect(got.RequestURI).To(Equal("/real/team/a%20b%2B%3F%23%25"))
		Expect(got.Header).To(And(
			HaveKeyWithValue("Authorization", ConsistOf(MatchRegexp(`Credential=REAL/\d+/here/s3/`))), HaveKeyWithValue("X-Amz-Security-Token", ConsistOf("token")),
			HaveKeyWithValue(CopySource, ConsistOf("/real/team/c%20d")), HaveKey("X-Amz-Meta-Mode"), HaveKey("X-Amz-Storage-Class"), Not(HaveKey("X-Amz-Acl"))))
	})

	DescribeTable("keeps from the store", func(method, target string, headers ...string) {
		Expect(send(method, target, headers...)).To(Equal(http.StatusForbidden))
		Expect(received).To(BeEmpty())
	},
		Entry("another bucket", http.MethodGet, "/real/team/a"),
		Entry("a neighbour whose name starts alike", http.MethodGet, "/bucket/team2/a"),
		Entry("a way up", http.MethodGet, "/bucket/team/%2E%2E/other/a"),
		Entry("a way up between backslashes", http.MethodGet, "/bucket/team/..%5Cother%5Ca"),
		Entry("a listing of the bucket", http.MethodGet, "/bucket/?list-type=2"),
		Entry("a listing with two prefixes", http.MethodGet, "/bucket/?prefix=team/&prefix=other/"),
		Entry("a change to the bucket", http.MethodDelete, "/bucket/?prefix=team/"),
		Entry("an object's rights", http.MethodPut, "/bucket/team/a?acl"),
		Entry("a copy from outside", http.MethodPut, "/bucket/team/a", CopySource, "/bucket/other/a"),
	)

	It("keeps a write from a read-only volume", func() {
		config.ReadOnly = true
		Expect(send(http.MethodDelete, "/bucket/team/a")).To(Equal(http.StatusForbidden))
		Expect(received).To(BeEmpty())
		Expect(send(http.MethodGet, "/bucket/team/a")).To(Equal(http.StatusOK))
	})

	It("serves no other process", func() {
		key = "wrong"
		Expect(send(http.MethodGet, "/bucket/team/a")).To(Equal(http.StatusForbidden))
		Expect(received).To(BeEmpty())
	})
})
