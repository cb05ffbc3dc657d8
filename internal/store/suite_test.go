package store_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var (
	server *testenv.S3
	proxy  *testenv.Proxy
	// Each spec has a new bucket, opened through the proxy.
	name   string
	bucket *store.Bucket
)

func TestStore(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	RegisterFailHandler(Fail)
	RunSpecs(t, "Store")
}

var _ = BeforeSuite(func() {
	server = testenv.StartS3()
	proxy = testenv.StartProxy("127.0.0.1", server.Endpoint)
})

var _ = BeforeEach(func() {
	proxy.Restore()
	name = server.NewBucket()
	bucket = open(func(*store.Config) {})
})

func open(change func(*store.Config)) *store.Bucket {
	GinkgoHelper()
	cfg := store.Config{
		Bucket: name, Endpoint: proxy.URL, PathStyle: true,
		Keys: &aws.Credentials{AccessKeyID: server.AccessKey, SecretAccessKey: server.SecretKey},
	}
	change(&cfg)
	opened, err := new(store.Connector).Open(context.Background(), cfg)
	Expect(err).NotTo(HaveOccurred())
	return opened
}

func put(keys ...string) {
	var workers sync.WaitGroup
	for share := range slices.Chunk(keys, 200) {
		workers.Go(func() {
			defer GinkgoRecover()
			for _, key := range share {
				server.Put(name, key, nil)
			}
		})
	}
	workers.Wait()
}

func numbered(prefix string, count int) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprintf("%s%04d", prefix, i)
	}
	return keys
}

// refuse has the proxy answer the matching requests with an error.
func refuse(status int, code string, matches func(*http.Request) bool) {
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if matches(r) {
			testenv.WriteS3Error(w, status, code)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func asks(parameters ...string) func(*http.Request) bool {
	return func(r *http.Request) bool { return slices.ContainsFunc(parameters, r.URL.Query().Has) }
}
