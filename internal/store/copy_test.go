package store_test

import (
	"bytes"
	"context"
	"net/http"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// smallestPart is S3's.
const smallestPart = 5 << 20

var oddNames = []string{"a b", "a+b", "100%", "a%20b", "what?versionId=1", "#1", "größe/日本語", "a&b=c;d"}

// filled has a different byte in each part.
func filled(first byte, size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = first + byte(i/smallestPart)
	}
	return data
}

func isCopy(r *http.Request) bool { return r.Header.Get("X-Amz-Copy-Source") != "" }

// deaf returns an interceptor for a store that ignores conditions. It calls before ahead of each copy.
func deaf(to *testenv.S3, before func(*http.Request)) testenv.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		defer GinkgoRecover()
		if isCopy(r) {
			before(r)
		}
		r.Header.Del("X-Amz-Copy-Source-If-Match")
		r.Header.Del("If-None-Match")
		to.Sign(r)
		next.ServeHTTP(w, r)
	}
}

func copySpecs(start func() *testenv.S3) {
	var (
		s3       *testenv.S3
		front    *testenv.Proxy
		from, to string
		copier   store.Copier
	)
	connect := func(name string) *store.Bucket {
		return open(func(cfg *store.Config) { cfg.Bucket, cfg.Endpoint = name, front.URL })
	}
	stat := func(ctx context.Context, key string) store.Object {
		GinkgoHelper()
		object, err := copier.From.Stat(ctx, key)
		Expect(err).NotTo(HaveOccurred())
		Expect(object).NotTo(BeNil())
		return *object
	}
	expectBytes := func(key string, data []byte) {
		GinkgoHelper()
		found, err := s3.Get(to, key)
		Expect(err).NotTo(HaveOccurred())
		Expect(bytes.Equal(found, data)).To(BeTrue(), "%q differs", key)
	}
	BeforeAll(func() {
		s3 = start()
		front = testenv.StartProxy("127.0.0.1", s3.Endpoint)
		from, to = s3.NewBucket(), s3.NewBucket()
	})
	BeforeEach(func(ctx context.Context) {
		front.Restore()
		copier = store.Copier{From: connect(from), To: connect(to), Threshold: smallestPart, PartSize: smallestPart, Parallel: 1}
		Expect(copier.From.Purge(ctx, "in/", store.Progress{})).To(Succeed())
		Expect(copier.To.Purge(ctx, "out/", store.Progress{})).To(Succeed())
	})

	It("copies odd names and directories, and refuses a name that leads elsewhere", func(ctx context.Context) {
		for _, name := range oddNames {
			s3.Put(from, "in/"+name, []byte(name))
			Expect(copier.Copy(ctx, stat(ctx, "in/"+name), "out/"+name)).To(Succeed())
			expectBytes("out/"+name, []byte(name))
		}
		s3.Put(from, "in/empty/", nil)
		Expect(copier.Copy(ctx, stat(ctx, "in/empty/"), "out/empty/")).To(Succeed())
		Expect(s3.List(to, "out/")).To(ContainElement("out/empty/"))
		Expect(copier.Copy(ctx, stat(ctx, "in/#1"), "out/../x")).To(MatchError(ContainSubstring("not safe")))
		Expect(copier.From.Stat(ctx, "in/missing")).To(BeNil())
	})

	It("copies an object that was uploaded in one part, as Mountpoint does it", func(ctx context.Context) {
		for _, size := range []int{10, smallestPart + 10} {
			begun, err := s3.Client.CreateMultipartUpload(ctx, &awss3.CreateMultipartUploadInput{Bucket: &from, Key: new("in/a")})
			Expect(err).NotTo(HaveOccurred())
			part, err := s3.Client.UploadPart(ctx, &awss3.UploadPartInput{
				Bucket: &from, Key: new("in/a"), UploadId: begun.UploadId, PartNumber: aws.Int32(1), Body: bytes.NewReader(filled('a', size)),
			})
			Expect(err).NotTo(HaveOccurred())
			Expect(s3.Client.CompleteMultipartUpload(ctx, &awss3.CompleteMultipartUploadInput{
				Bucket: &from, Key: new("in/a"), UploadId: begun.UploadId,
				MultipartUpload: &types.CompletedMultipartUpload{Parts: []types.CompletedPart{{PartNumber: aws.Int32(1), ETag: part.ETag}}},
			})).NotTo(BeNil())
			Expect(copier.Copy(ctx, stat(ctx, "in/a"), "out/a")).To(Succeed())
			expectBytes("out/a", filled('a', size))
		}
	})

	for kind, size := range map[string]int{"in one request": 10, "in parts": smallestPart + 10} {
		Context(kind, func() {
			const key, target = "in/a +%?#é", "out/b +%?#é"
			var source store.Object
			BeforeEach(func(ctx context.Context) {
				Expect(s3.Client.PutObject(ctx, &awss3.PutObjectInput{
					Bucket: &from, Key: new(key), Body: bytes.NewReader(filled('a', size)), Metadata: map[string]string{"mode": "33188"},
					ContentType: new("text/csv"), CacheControl: new("no-cache"), ContentDisposition: new("inline"), Tagging: new("team=a%20b"),
				})).NotTo(BeNil())
				source = stat(ctx, key)
			})
			AfterEach(func() { Expect(s3.Uploads(to, target)).To(BeEmpty()) })

			It("keeps the bytes, the headers, the metadata and the tags", func(ctx context.Context) {
				Expect(copier.Copy(ctx, source, target)).To(Succeed())
				expectBytes(target, filled('a', size))
				head, err := s3.Client.HeadObject(ctx, &awss3.HeadObjectInput{Bucket: &to, Key: new(target)})
				Expect(err).NotTo(HaveOccurred())
				Expect(head.Metadata).To(Equal(map[string]string{"mode": "33188"}))
				Expect(aws.ToStringSlice([]*string{head.ContentType, head.CacheControl, head.ContentDisposition})).To(HaveExactElements("text/csv", "no-cache", "inline"))
				tags, err := s3.Client.GetObjectTagging(ctx, &awss3.GetObjectTaggingInput{Bucket: &to, Key: new(target)})
				Expect(err).NotTo(HaveOccurred())
				Expect(tags.TagSet).To(ConsistOf(HaveField("Value", HaveValue(Equal("a b")))))
			})

			It("copies nothing of a source that has changed or gone", func(ctx context.Context) {
				s3.Put(from, key, filled('x', size))
				Expect(copier.Copy(ctx, source, target)).To(MatchError(store.ErrChanged))
				Expect(copier.From.Purge(ctx, "in/", store.Progress{})).To(Succeed())
				Expect(copier.Copy(ctx, source, target)).To(MatchError(store.ErrChanged))
				Expect(copier.To.Stat(ctx, target)).To(BeNil())
			})

			It("mixes no versions on a store that ignores conditions", func(ctx context.Context) {
				front.Intercept(deaf(s3, func(r *http.Request) {
					if r.URL.Query().Get("partNumber") != "1" {
						s3.Put(from, key, filled('x', size))
					}
				}))
				Expect(copier.Copy(ctx, source, target)).To(MatchError(store.ErrChanged))
				if size > smallestPart {
					Expect(copier.To.Stat(ctx, target)).To(BeNil())
				} else {
					expectBytes(target, filled('x', size))
				}
			})

			It("replaces nothing when told so, whatever the store honours", func(ctx context.Context) {
				copier.MustNotReplace = true
				var once sync.Once
				front.Intercept(deaf(s3, func(*http.Request) { once.Do(func() { s3.Put(to, target, []byte("theirs")) }) }))
				if size <= smallestPart {
					s3.Put(to, target, []byte("theirs"))
				}
				Expect(copier.Copy(ctx, source, target)).To(MatchError(store.ErrExists))
				expectBytes(target, []byte("theirs"))
				front.Restore()
				Expect(copier.Copy(ctx, source, "out/free")).To(Succeed())
			})

			DescribeTable("names the fix of a refusal", func(ctx context.Context, code, fix string) {
				front.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
					if isCopy(r) {
						testenv.WriteS3Error(w, http.StatusForbidden, code)
						return
					}
					next.ServeHTTP(w, r)
				})
				Expect(copier.Copy(ctx, source, target)).To(MatchError(ContainSubstring(fix)))
			},
				Entry("a missing right", "AccessDenied", "s3:GetObject on the source"),
				Entry("an archived object", "InvalidObjectState", "restore it"))

			It("leaves nothing when it is cancelled", func(ctx context.Context) {
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()
				front.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
					if isCopy(r) {
						cancel()
						panic(http.ErrAbortHandler)
					}
					next.ServeHTTP(w, r)
				})
				Expect(copier.Copy(ctx, source, target)).NotTo(Succeed())
			})
		})
	}
}

var _ = Describe("A copy on SeaweedFS", Ordered, ContinueOnFailure, func() { copySpecs(func() *testenv.S3 { return server }) })

var _ = Describe("A copy on MinIO", Ordered, ContinueOnFailure, func() { copySpecs(func() *testenv.S3 { return testenv.StartEncryptingS3() }) })
