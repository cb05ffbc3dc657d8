package guard

import (
	"crypto/md5"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"

	"github.com/aws/aws-sdk-go-v2/credentials"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/sizelimit"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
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
		config Config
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
		config = Config{
			Endpoint: endpoint, Network: &testNetwork{}, Keys: credentials.NewStaticCredentialsProvider("guard", "secret", ""),
			ObjectHeaders: http.Header{"X-Amz-Storage-Class": {"COLD"}}, DropsChecksums: func() {}, Failed: func(error) {},
		}
	})
	JustBeforeEach(func() {
		guard, err := Start(config)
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
	etagOf := func(data string) string { return fmt.Sprintf(`"%x"`, md5.Sum([]byte(data))) }
	complete := func(etag string) exchanged {
		return send(http.MethodPost, completion, http.Header{"If-None-Match": {"*"}}, "<CompleteMultipartUpload><Part><ETag>"+etag+"</ETag></Part></CompleteMultipartUpload>")
	}
	signedBy := func(key string) OmegaMatcher {
		return HaveField("Header", HaveKeyWithValue("Authorization", ConsistOf(MatchRegexp(key+`/\d+/garage/s3/`))))
	}

	DescribeTable("has a part sent again, and from then on without its frames", func(misread func(http.ResponseWriter, exchanged)) {
		handle = func(w http.ResponseWriter, r exchanged) {
			if r.Header.Get(trailerHeader) != "" {
				misread(w, r)
			} else {
				w.Header().Set("ETag", etagOf(r.Body))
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
			w.Header().Set("ETag", etagOf(r.Body))
		}),
	)

	DescribeTable("checks a part that it sends without its checksum", func(answer http.Header, status int) {
		handle = func(w http.ResponseWriter, r exchanged) {
			if r.Header.Get(trailerHeader) != "" {
				testenv.WriteS3Error(w, http.StatusBadRequest, "XAmzContentSHA256Mismatch")
			}
			maps.Copy(w.Header(), answer)
		}
		sendPart("data")
		Expect(sendPart("data").Status).To(Equal(status))
	},
		Entry("and has it sent again if other bytes have arrived", http.Header{"Etag": {etagOf("dbta")}}, http.StatusInternalServerError),
		Entry("unless it is encrypted", http.Header{"Etag": {etagOf("cipher")}, "X-Amz-Server-Side-Encryption": {"aws:kms"}}, http.StatusOK),
		Entry("unless its ETag is no MD5", http.Header{"Etag": {`"1"`}}, http.StatusOK),
	)

	// overtaken has the store answer one part only after it has answered a later one, and returns the first one's status.
	overtaken := func(slow, quick func(http.ResponseWriter)) int {
		release, status := make(chan struct{}), make(chan int)
		handle = func(w http.ResponseWriter, r exchanged) {
			if strings.Contains(r.Body, "slow") {
				<-release
				slow(w)
			} else {
				quick(w)
			}
		}
		go func() {
			defer GinkgoRecover()
			defer close(status)
			status <- sendPart("slow").Status
		}()
		<-seen
		sendPart("quick")
		<-seen
		close(release)
		return <-status
	}
	accept := func(w http.ResponseWriter) { w.Header().Set("ETag", etagOf("other bytes")) }
	mismatch := func(w http.ResponseWriter) {
		testenv.WriteS3Error(w, http.StatusBadRequest, "XAmzContentSHA256Mismatch")
	}

	It("keeps sending checksums to a store that has taken one, whatever it says of another part", func() {
		Expect(overtaken(mismatch, accept)).To(Equal(http.StatusInternalServerError))
		sendPart("data")
		Expect(<-seen).To(HaveField("Body", ContainSubstring("crc32c")))
	})

	It("does not trust a part with frames that is accepted by a store which is known to misread them", func() {
		Expect(overtaken(accept, mismatch)).To(Equal(http.StatusInternalServerError))
	})

	DescribeTable("passes on the refusal of an empty part for another reason than its size", func(code string) {
		handle = func(w http.ResponseWriter, _ exchanged) { testenv.WriteS3Error(w, http.StatusBadRequest, code) }
		Expect(sendPart("")).To(And(HaveField("Status", http.StatusBadRequest), HaveField("Body", ContainSubstring(code))))
	}, Entry(nil, "RequestTimeout"), Entry(nil, "ExpiredToken"), Entry(nil, "BadDigest"))

	DescribeTableSubtree("corrects nothing", func(change func(*Config)) {
		BeforeEach(func() { change(&config) })
		It("and passes each refusal on", func() {
			for data, code := range map[string]string{"data": "XAmzContentSHA256Mismatch", "": "InvalidRequest"} {
				handle = func(w http.ResponseWriter, _ exchanged) { testenv.WriteS3Error(w, http.StatusBadRequest, code) }
				Expect(sendPart(data)).To(HaveField("Body", ContainSubstring(code)))
			}
		})
	},
		Entry("where it is only the way through a proxy", func(c *Config) { c.PassesAll = true }),
		Entry("on Amazon S3", func(c *Config) { c.AllOfAmazon = true }),
	)

	Context("with a size to enforce,", func() {
		var asked chan string
		BeforeEach(func() {
			asked = make(chan string, 10)
			limit := sizelimit.New(sizelimit.Config{Ask: func(token string) { asked <- token }, Refused: func(string) {}})
			limit.Update(v1alpha1.MountUsage{Allowance: 1, Answers: <-asked})
			Expect(asked).To(Receive(BeEmpty()))
			config.Size = &Size{Volume: &volume.Volume{Bucket: "bucket", Endpoint: store.URL}, Limit: limit}
		})
		It("counts a file whose ETag it supplies", func() {
			handle = func(w http.ResponseWriter, _ exchanged) {
				_, _ = io.WriteString(w, "<CompleteMultipartUploadResult></CompleteMultipartUploadResult>")
			}
			sendPart("data")
			Expect(asked).NotTo(Receive())
			Expect(complete(etagOf("data")).Header).To(HaveKey("Etag"))
			Eventually(asked).Should(Receive(Not(BeEmpty())))
		})
	})

	It("passes on the news that a checksum does not match, and keeps sending checksums", func() {
		handle = func(w http.ResponseWriter, _ exchanged) { testenv.WriteS3Error(w, http.StatusBadRequest, "BadDigest") }
		for range 2 {
			Expect(sendPart("data")).To(And(HaveField("Status", http.StatusBadRequest), HaveField("Body", ContainSubstring("BadDigest"))))
			Expect(<-seen).To(And(HaveField("Body", ContainSubstring("crc32c")), signedBy("engine")))
		}
	})

	DescribeTable("stores an empty file whose part is refused with a PUT, of which the engine gets the outcome", func(outcome int) {
		handle = func(w http.ResponseWriter, r exchanged) {
			if r.Line == "PUT "+part {
				testenv.WriteS3Error(w, http.StatusBadRequest, "InvalidRequest")
				return
			}
			w.WriteHeader(map[string]int{"DELETE " + completion: http.StatusNoContent, "PUT /bucket/key": outcome}[r.Line])
		}
		answer := sendPart("")
		Expect(answer.Status).To(Equal(http.StatusOK))
		<-seen
		Expect(complete(answer.Header.Get("ETag")).Status).To(Equal(outcome))
		Expect(<-seen).To(And(HaveField("Line", "DELETE "+completion), signedBy("guard")))
		Expect(<-seen).To(And(HaveField("Line", "PUT /bucket/key"), HaveField("Body", ""), signedBy("guard"),
			HaveField("Header", And(HaveKey("X-Amz-Storage-Class"), HaveKey("If-None-Match")))))
	}, Entry(nil, http.StatusOK), Entry(nil, http.StatusForbidden), Entry(nil, http.StatusPreconditionFailed))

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
