package guard

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/sizelimit"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

var _ = Describe("A guard for a volume's size, on a store that acts as Amazon S3", func() {
	var (
		send   func(method, target, body string) *http.Response
		asked  chan string
		joined chan struct{}
		limit  *sizelimit.Limit
		size   *Size
	)
	BeforeEach(func() {
		asked, joined = make(chan string, 10), make(chan struct{})
		store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Method == http.MethodPost && r.URL.Query().Has("uploadId") {
				_ = http.NewResponseController(w).Flush()
				select {
				case <-joined:
				case <-r.Context().Done():
				}
				_, _ = io.WriteString(w, "<CompleteMultipartUploadResult></CompleteMultipartUploadResult>")
			}
		}))
		DeferCleanup(store.Close)
		endpoint, err := url.Parse(store.URL)
		Expect(err).NotTo(HaveOccurred())
		limit = sizelimit.New(sizelimit.Config{Ask: func(token string) { asked <- token }, Refused: func(string) {}})
		limit.Update(v1alpha1.MountUsage{VolumeUsage: v1alpha1.VolumeUsage{Full: true}, Allowance: 1, Answers: <-asked})
		Expect(asked).To(Receive(BeEmpty()))
		size = &Size{Volume: &volume.Volume{Bucket: "bucket"}, Limit: limit}
		guard, err := Start(Config{Endpoint: endpoint, Network: &testNetwork{}, Failed: func(error) {}, Size: size})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(guard.Close)
		engine := &http.Transport{Proxy: http.ProxyURL(guard.ProxyURL())}
		send = func(method, target, body string) *http.Response {
			request, err := http.NewRequestWithContext(context.Background(), method, store.URL+"/bucket/"+target, strings.NewReader(body))
			Expect(err).NotTo(HaveOccurred())
			response, err := engine.RoundTrip(request)
			Expect(err).NotTo(HaveOccurred())
			DeferCleanup(response.Body.Close)
			return response
		}
	})

	It("refuses only a new file, and says which", func() {
		refusal := send(http.MethodPost, "v/a%5D%26%3Cb?uploads", "")
		Expect(refusal).To(HaveHTTPStatus(http.StatusForbidden))
		text, _ := io.ReadAll(refusal.Body)
		for prefix, wanted := range map[string]string{"v/": "v/a]&<b", "other/": ""} {
			key, refused := RefusedAsFull(string(text), prefix)
			Expect(refused).To(BeTrue())
			Expect(key).To(Equal(wanted))
		}
		Expect(send(http.MethodPut, "v/a?uploadId=1&partNumber=2", "part")).To(HaveHTTPStatus(http.StatusOK))
		Expect(send(http.MethodPut, "v/a?renameObject", "")).To(HaveHTTPStatus(http.StatusOK))
		Expect(send(http.MethodDelete, "v/a", "")).To(HaveHTTPStatus(http.StatusOK))
	})

	It("lets no request overtake the empty file that may follow a refusal", func() {
		Expect(send(http.MethodPost, "lock?uploads", "")).To(HaveHTTPStatus(http.StatusForbidden))
		var stored atomic.Bool
		time.AfterFunc(50*time.Millisecond, func() {
			stored.Store(true)
			size.Settle("lock")
		})
		Expect(send(http.MethodHead, "lock", "")).To(HaveHTTPStatus(http.StatusOK))
		Expect(stored.Load()).To(BeTrue())
	})

	It("has a full volume counted again after a rename", func() {
		send(http.MethodPut, "a?renameObject", "")
		go func() { limit.Update(v1alpha1.MountUsage{Allowance: 1, Answers: <-asked}) }()
		Expect(send(http.MethodPost, "b?uploads", "")).To(HaveHTTPStatus(http.StatusOK))
	})

	It("asks for a count only once the parts are joined", func() {
		send(http.MethodPut, "a?uploadId=1&partNumber=1", "part")
		completion := send(http.MethodPost, "a?uploadId=1", "")
		Expect(asked).NotTo(Receive())
		close(joined)
		Expect(io.ReadAll(completion.Body)).NotTo(BeEmpty())
		Eventually(asked).Should(Receive(Not(BeEmpty())))
	})
})
