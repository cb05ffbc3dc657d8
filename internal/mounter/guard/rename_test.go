package guard

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"

	"github.com/aws/aws-sdk-go-v2/credentials"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var _ = DescribeTable("The key of a request", func(endpoint, bucket, address, key string) {
	config := Config{AllOfAmazon: endpoint == ""}
	if config.AllOfAmazon {
		endpoint = "https://s3.amazonaws.com"
	}
	config.Endpoint, _ = url.Parse(endpoint)
	g := &Guard{config: config, renamer: &renamer{Renames: &Renames{Volume: &volume.Volume{Bucket: bucket}}}}
	r := httptest.NewRequest(http.MethodPut, address, nil) // It is never sent.
	Expect(g.isStore(r.Host)).To(BeTrue())
	Expect(g.keyOf(r)).To(Equal(key))
},
	Entry(nil, "", "data", "https://data.s3.eu-west-1.amazonaws.com/data/a%20b+c", "data/a b+c"),
	Entry(nil, "", "data", "https://s3.eu-west-1.amazonaws.com/data/a", "a"),
	Entry(nil, "", "my.data", "https://s3.dualstack.eu-west-1.amazonaws.com/my.data/a", "a"),
	Entry(nil, "", "data", "https://data.s3-accelerate.dualstack.amazonaws.com/a", "a"),
	Entry(nil, "", "data", "https://data.s3.cn-north-1.amazonaws.com.cn:443/a", "a"),
	Entry(nil, "", "point-abc-s3alias", "https://point-abc-s3alias.s3.us-gov-west-1.amazonaws.com/a", "a"),
	Entry(nil, "", "data", "https://other.s3.eu-west-1.amazonaws.com/a", ""),
	Entry(nil, "http://store:9000", "data", "http://data.store:9000/data/a", "data/a"),
	Entry(nil, "http://data.example", "data", "http://data.example:80/data/a", "a"),
	Entry(nil, "http://store/base", "data", "http://store/base/data/a", "a"),
	Entry(nil, "http://store", "data", "http://store/other/a", ""),
)

var _ = It("All of Amazon S3 is not all of AWS", func() {
	g := &Guard{config: Config{Endpoint: &url.URL{Scheme: "https", Host: "s3.amazonaws.com"}, AllOfAmazon: true}}
	for _, host := range []string{"sts.amazonaws.com", "s3-x.elb.amazonaws.com", "s3.example.com", "s3.eu-west-1.amazonaws.com:8443"} {
		Expect(g.isStore(host)).To(BeFalse(), host)
	}
})

// These are requests that Mountpoint does not send, or sends only by chance. test/engines has its own.
var _ = Describe("A guard that renames", Ordered, ContinueOnFailure, func() {
	var (
		s3     *testenv.S3
		bucket string
		engine *http.Transport
	)
	BeforeAll(func() { s3 = testenv.StartS3() })
	BeforeEach(func() {
		bucket = s3.NewBucket()
		for _, key := range []string{"p/a", "p/b", "other"} {
			s3.Put(bucket, key, []byte(key))
		}
		endpoint, err := url.Parse(s3.Endpoint)
		Expect(err).NotTo(HaveOccurred())
		keys := credentials.NewStaticCredentialsProvider(s3.AccessKey, s3.SecretKey, "")
		guard, err := Start(Config{Endpoint: endpoint, Network: &testNetwork{}, Keys: keys, Renames: &Renames{
			Volume: &volume.Volume{Bucket: bucket, Prefix: "p/"}, Failed: func(string, error) {},
			Open: func(context.Context, func()) (*store.Bucket, error) {
				return store.New(store.Config{Bucket: bucket, Endpoint: s3.Endpoint, PathStyle: true}, &http.Client{}, keys, store.QuickRetryer()), nil
			},
		}})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(guard.Close)
		engine = &http.Transport{Proxy: http.ProxyURL(guard.ProxyURL())}
	})
	rename := func(from, to, token string) int {
		GinkgoHelper()
		request, err := http.NewRequest(http.MethodPut, s3.Endpoint+"/"+bucket+"/"+to+"?renameObject", nil)
		Expect(err).NotTo(HaveOccurred())
		request.Header = http.Header{"X-Amz-Rename-Source": {from}, "X-Amz-Client-Token": {token}}
		response, err := engine.RoundTrip(request)
		Expect(err).NotTo(HaveOccurred())
		Expect(response.Body.Close()).To(Succeed())
		return response.StatusCode
	}

	It("changes nothing for a name that is outside the prefix, missing, taken or too long", func() {
		for _, outside := range []string{"other", "p/../other", `p/..\b`, "p//a", "p/./a", "p/", ""} {
			Expect(rename(outside, "p/new", "")).To(Equal(http.StatusConflict), "from %q", outside)
			Expect(rename("p/a", outside, "")).To(Equal(http.StatusConflict), "to %q", outside)
		}
		Expect(rename("p/missing", "p/new", "")).To(Equal(http.StatusNotFound))
		Expect(rename("p/a", "p/b", "")).To(Equal(http.StatusPreconditionFailed), "the volume has no allow-overwrite")
		Expect(rename("p/a", "p/"+strings.Repeat("x", 1023), "")).To(Equal(http.StatusBadRequest))
		Expect(s3.List(bucket, "")).To(ConsistOf("p/a", "p/b", "other"))
		Expect(s3.Get(bucket, "p/b")).To(BeEquivalentTo("p/b"))
	})

	It("keeps a file that is renamed onto itself", func(ctx context.Context) {
		Expect(rename("p/a", "p/a", "")).To(Equal(http.StatusPreconditionFailed))
		direct := store.New(store.Config{Bucket: bucket, Endpoint: s3.Endpoint, PathStyle: true}, &http.Client{}, s3.Client.Options().Credentials, store.QuickRetryer())
		Expect(direct.Rename(ctx, store.Rename{From: "p/a", To: "p/a"})).Error().NotTo(HaveOccurred())
		Expect(s3.Get(bucket, "p/a")).To(BeEquivalentTo("p/a"))
	})

	It("gives a second try the outcome of the first, and does not rename again", func() {
		Expect(rename("p/a", "p/new", "call")).To(Equal(http.StatusOK))
		s3.Put(bucket, "p/a", []byte("later"))
		Expect(rename("p/a", "p/new", "call")).To(Equal(http.StatusOK))
		Expect(rename("p/a", "p/new", "another call")).To(Equal(http.StatusPreconditionFailed))
		Expect(s3.Get(bucket, "p/a")).To(BeEquivalentTo("later"))
		Expect(s3.Get(bucket, "p/new")).To(BeEquivalentTo("p/a"))
	})
})
