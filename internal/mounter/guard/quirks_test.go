package guard

import (
	"crypto/md5"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/credentials"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// exchanged is a request as the store got it, or an answer as the engine did.
type exchanged struct {
	Line   string
	Status int
	Header http.Header
	Body   string
}

// These imitate what `make test-stores` sees with Mountpoint on the real stores.
var _ = Describe("The guard, on a store that gets multipart uploads wrong,", func() {
	const (
		part       = "/bucket/key?partNumber=1&uploadId=id"
		completion = "/bucket/key?uploadId=id"
		signature  = "AWS4-HMAC-SHA256 Credential=engine/20260102/garage/s3/aws4_request, Signature=0"
	)
	var (
		store  *httptest.Server
		engine *http.Transport
		handle func(http.ResponseWriter, exchanged)
		seen   chan exchanged
	)
	BeforeEach(func() {
		seen = make(chan exchanged, 10)
		store = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			request := exchanged{Line: r.Method + " " + r.RequestURI, Header: r.Header, Body: string(body)}
			seen <- request
			handle(w, request)
		}))
		DeferCleanup(store.Close)
		endpoint, err := url.Parse(store.URL)
		Expect(err).NotTo(HaveOccurred())
		guard, err := Start(Config{
			Endpoint: endpoint, Network: &testNetwork{}, Keys: credentials.NewStaticCredentialsProvider("guard", "secret", ""),
			ObjectHeaders: http.Header{"X-Amz-Storage-Class": {"COLD"}}, DropsChecksums: func() {}, Failed: func(error) {},
		})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(guard.Close)
		engine = &http.Transport{Proxy: http.ProxyURL(guard.ProxyURL())}
	})
	send := func(method, target string, header http.Header, body string) exchanged {
		GinkgoHelper()
		request, err := http.NewRequest(method, store.URL+target, strings.NewReader(body))
		Expect(err).NotTo(HaveOccurred())
		request.Header = header
		header.Set("Authorization", signature)
		answer, err := engine.RoundTrip(request)
		Expect(err).NotTo(HaveOccurred())
		defer func() { _ = answer.Body.Close() }()
		text, err := io.ReadAll(answer.Body)
		Expect(err).NotTo(HaveOccurred())
		return exchanged{Status: answer.StatusCode, Header: answer.Header, Body: string(text)}
	}
	sendPart := func(data string) exchanged {
		frames := "0\r\nx-amz-checksum-crc32c:AAAAAA==\r\n\r\n"
		if data != "" {
			frames = fmt.Sprintf("%x\r\n%s\r\n", len(data), data) + frames
		}
		return send(http.MethodPut, part, http.Header{
			trailerHeader: {"x-amz-checksum-crc32c"}, decodedLength: {strconv.Itoa(len(data))}, "Content-Encoding": {"aws-chunked"},
		}, frames)
	}
	complete := func(etag string) exchanged {
		return send(http.MethodPost, completion, http.Header{}, "<CompleteMultipartUpload><Part><ETag>"+etag+"</ETag></Part></CompleteMultipartUpload>")
	}
	signedBy := func(key string) OmegaMatcher {
		return HaveField("Header", HaveKeyWithValue("Authorization", ConsistOf(MatchRegexp(key+`/\d+/garage/s3/`))))
	}

	DescribeTable("has a part sent again, and from then on without its frames", func(misread func(http.ResponseWriter, exchanged)) {
		handle = func(w http.ResponseWriter, r exchanged) {
			if r.Header.Get(trailerHeader) != "" {
				misread(w, r)
			}
		}
		Expect(sendPart("data").Status).To(Equal(http.StatusInternalServerError))
		<-seen
		for _, data := range []string{"data", "", strings.Repeat("0\r\n", copySize), "last"} {
			Expect(sendPart(data).Status).To(Equal(http.StatusOK))
			Expect(<-seen).To(And(HaveField("Body", data), HaveField("Header", Not(HaveKey("Content-Encoding"))), signedBy("guard")))
		}
	},
		Entry("if the store refuses them", func(w http.ResponseWriter, _ exchanged) {
			testenv.WriteS3Error(w, http.StatusBadRequest, "XAmzContentSHA256Mismatch")
		}),
		Entry("if the store keeps them as data", func(w http.ResponseWriter, r exchanged) {
			w.Header().Set("ETag", fmt.Sprintf(`"%x"`, md5.Sum([]byte(r.Body))))
		}),
	)

	It("passes on the news that a checksum does not match, and keeps sending checksums", func() {
		handle = func(w http.ResponseWriter, _ exchanged) { testenv.WriteS3Error(w, http.StatusBadRequest, "BadDigest") }
		for range 2 {
			Expect(sendPart("data")).To(And(HaveField("Status", http.StatusBadRequest), HaveField("Body", ContainSubstring("BadDigest"))))
			Expect(<-seen).To(And(HaveField("Body", ContainSubstring("crc32c")), signedBy("engine")))
		}
	})

	DescribeTable("stores an empty file whose part is refused with a PUT, of which the engine gets the outcome", func(outcome int) {
		handle = func(w http.ResponseWriter, r exchanged) {
			w.WriteHeader(map[string]int{"PUT " + part: http.StatusBadRequest, "DELETE " + completion: http.StatusNoContent, "PUT /bucket/key": outcome}[r.Line])
		}
		answer := sendPart("")
		Expect(answer.Status).To(Equal(http.StatusOK))
		<-seen
		Expect(complete(answer.Header.Get("ETag")).Status).To(Equal(outcome))
		Expect(<-seen).To(And(HaveField("Line", "DELETE "+completion), signedBy("guard")))
		Expect(<-seen).To(And(HaveField("Line", "PUT /bucket/key"), HaveField("Body", ""), HaveField("Header", HaveKey("X-Amz-Storage-Class")), signedBy("guard")))
	}, Entry(nil, http.StatusOK), Entry(nil, http.StatusForbidden))

	DescribeTable("supplies an ETag only for an upload that the store has completed without one", func(result, etag string) {
		handle = func(w http.ResponseWriter, _ exchanged) {
			for _, piece := range []string{" ", " ", result} {
				_, _ = io.WriteString(w, piece)
				_ = http.NewResponseController(w).Flush()
			}
		}
		answer := complete(`"0cc175b9c0f1b6a831c399e269772661"`)
		Expect(answer.Body).To(Equal("  " + result))
		Expect(answer.Header.Get("ETag")).To(Equal(etag))
	},
		Entry(nil, "<CompleteMultipartUploadResult><ETag></ETag></CompleteMultipartUploadResult>", `"b6ff9a06b7e20bcb2858c5b8ff744aea-1"`),
		Entry(nil, "<CompleteMultipartUploadResult><ETag>own</ETag></CompleteMultipartUploadResult>", ""),
		Entry(nil, "<CompleteMultipartUploadResult>", ""),
		Entry(nil, "<Error><Code>InternalError</Code></Error>", ""),
		Entry(nil, "", ""),
	)
})
