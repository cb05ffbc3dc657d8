package store_test

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// smallPages has the store list a few objects at a time.
func smallPages(s3 *testenv.S3, r *http.Request) {
	if query := r.URL.Query(); query.Has("list-type") {
		query.Set("max-keys", "4")
		r.URL.RawQuery = query.Encode()
		s3.Sign(r)
	}
}

func treeSpecs(start func() *testenv.S3) {
	const large = 2*smallestPart + 10
	var (
		s3     *testenv.S3
		front  *testenv.Proxy
		shared string
		tree   store.TreeCopy
		saved  store.Position
		last   store.Tally
		copies atomic.Int32
	)
	// intercept calls before ahead of each copy. If that returns false, the copy is refused.
	intercept := func(before func(r *http.Request, count int32) bool) {
		front.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			defer GinkgoRecover()
			if smallPages(s3, r); isCopy(r) && !before(r, copies.Add(1)) {
				testenv.WriteS3Error(w, http.StatusForbidden, "AccessDenied")
				return
			}
			next.ServeHTTP(w, r)
		})
	}
	run := func(ctx context.Context) error {
		_, err := tree.Run(ctx, saved)
		return err
	}
	pass := func(*http.Request, int32) bool { return true }
	expectSame := func() {
		GinkgoHelper()
		var wanted []string
		for _, key := range s3.List(shared, "in/") {
			target := "out/" + strings.TrimPrefix(key, "in/")
			wanted = append(wanted, target)
			if !strings.HasSuffix(key, "/") {
				theirs, _ := s3.Get(shared, key)
				ours, err := s3.Get(shared, target)
				Expect(err == nil && bytes.Equal(ours, theirs)).To(BeTrue(), "%q differs: %v", key, err)
			}
		}
		Expect(s3.List(shared, "out/")).To(ConsistOf(wanted))
		Expect(s3.Uploads(shared, "out/large")).To(BeEmpty())
	}
	BeforeAll(func() {
		s3 = start()
		front = testenv.StartProxy("127.0.0.1", s3.Endpoint)
	})
	BeforeEach(func() {
		shared, saved = s3.NewBucket(), store.Position{}
		copies.Store(0)
		intercept(pass)
		opened := open(func(cfg *store.Config) { cfg.Bucket, cfg.Endpoint = shared, front.URL })
		tree = store.TreeCopy{
			Copier: store.Copier{From: opened, To: opened, Threshold: smallestPart, PartSize: smallestPart, Parallel: 1},
			Source: "in/", Target: "out/", Interval: time.Millisecond,
			Save:  func(position store.Position) error { saved = position; return nil },
			Watch: func(tally store.Tally) error { last = tally; return nil },
		}
	})

	It("copies every page in turns, each object and part once, and counts them", func(ctx context.Context) {
		size := large
		for _, name := range oddNames {
			s3.Put(shared, "in/"+name, []byte(name))
			size += len(name)
		}
		s3.Put(shared, "in/large", filled('a', large))
		s3.Put(shared, "in/empty/", nil)
		s3.Put(shared, "input", nil)
		intercept(func(*http.Request, int32) bool { time.Sleep(10 * time.Millisecond); return true })
		tree.Turn = time.Nanosecond
		turns, position, err := 0, store.Position{}, store.ErrPaused
		for ; errors.Is(err, store.ErrPaused) && turns < 100; turns++ {
			position, err = tree.Run(ctx, position)
		}
		Expect(err).NotTo(HaveOccurred())
		Expect(turns).To(BeNumerically(">", 3))
		expectSame()
		Expect(copies.Load()).To(BeEquivalentTo(len(oddNames) + 3))
		Expect(last.Done).To(Equal(store.Usage{Objects: int64(len(oddNames) + 1), Bytes: int64(size)}))
		Expect(last.Total).To(HaveValue(Equal(last.Done)))
	})

	DescribeTable("keeps the modes, links and directories that s3fs writes", func(ctx context.Context, proveRead bool) {
		// Of a directory, SeaweedFS keeps only the content type.
		const directory = "application/x-directory; mode=16872"
		objects := []struct{ name, contentType, mode, body string }{
			{"", directory, "16872", ""},
			{"empty/", directory, "16872", ""},
			{"full/", directory, "16872", ""},
			{"full/link", "application/octet-stream", "41471", "run.sh"},
			{"full/nothing", "text/plain", "33152", ""},
			{"full/run.sh", "application/x-sh", "33261", "true"},
		}
		for _, o := range objects {
			Expect(s3.Client.PutObject(ctx, &awss3.PutObjectInput{
				Bucket: &shared, Key: new("in/" + o.name), ContentType: &o.contentType, Metadata: map[string]string{"mode": o.mode}, Body: strings.NewReader(o.body),
			})).NotTo(BeNil())
		}
		tree.Parallel, tree.ProveRead = 0, proveRead
		front.Restore()
		Expect(run(ctx)).To(Succeed())
		expectSame()
		for _, o := range objects {
			theirs, err := s3.Client.HeadObject(ctx, &awss3.HeadObjectInput{Bucket: &shared, Key: new("in/" + o.name)})
			Expect(err).NotTo(HaveOccurred())
			Expect(s3.Client.HeadObject(ctx, &awss3.HeadObjectInput{Bucket: &shared, Key: new("out/" + o.name)})).To(And(
				HaveField("Metadata", Equal(theirs.Metadata)), HaveField("ContentType", HaveValue(Equal(o.contentType)))), "of %q", o.name)
		}
	}, Entry("with the target's keys", false), Entry("with the source's own", true))

	It("is not stopped by a directory whose last file has just been deleted", func(ctx context.Context) {
		s3.Put(shared, "in/emptied/file", []byte("data"))
		s3.Put(shared, "in/kept", []byte("data"))
		Expect(s3.Client.DeleteObject(ctx, &awss3.DeleteObjectInput{Bucket: &shared, Key: new("in/emptied/file")})).NotTo(BeNil())
		Expect(run(ctx)).To(Succeed())
		Expect(s3.Get(shared, "out/kept")).To(BeEquivalentTo("data"))
	})

	Context("after a failure in the middle of a large object", func() {
		BeforeEach(func(ctx context.Context) {
			s3.Put(shared, "in/large", filled('a', large))
			intercept(func(_ *http.Request, count int32) bool { return count == 1 })
			Expect(run(ctx)).To(MatchError(ContainSubstring(`the object "large" cannot be copied`)))
			Expect(s3.Uploads(shared, "out/large")).To(HaveLen(1))
			copies.Store(0)
			intercept(pass)
		})

		It("goes on from the saved position with the parts that are missing", func(ctx context.Context) {
			Expect(run(ctx)).To(Succeed())
			Expect(copies.Load()).To(BeEquivalentTo(2))
			expectSame()
		})

		It("uses no part of a version that has been replaced", func(ctx context.Context) {
			s3.Put(shared, "in/large", filled('x', large))
			Expect(run(ctx)).To(Succeed())
			expectSame()
		})

		It("leaves no upload of an object that has gone", func(ctx context.Context) {
			Expect(tree.From.Purge(ctx, "in/", store.Progress{})).To(Succeed())
			Expect(run(ctx)).To(Succeed())
			expectSame()
		})

		It("has saved what it takes to find the upload", func(ctx context.Context) {
			Expect(tree.To.AbortUploads(ctx, saved.Uploads)).To(Succeed())
			Expect(s3.Uploads(shared, "out/large")).To(BeEmpty())
		})
	})

	It("takes the new version of an object that changes, and leaves out one that goes", func(ctx context.Context) {
		s3.Put(shared, "in/large", filled('a', large))
		s3.Put(shared, "in/small", []byte("old"))
		s3.Put(shared, "in/went", []byte("old"))
		intercept(func(_ *http.Request, count int32) bool {
			if count == 2 {
				s3.Put(shared, "in/large", filled('x', large))
				s3.Put(shared, "in/small", []byte("newer"))
				Expect(s3.Client.DeleteObject(ctx, &awss3.DeleteObjectInput{Bucket: &shared, Key: new("in/went")})).NotTo(BeNil())
			}
			return true
		})
		Expect(run(ctx)).To(Succeed())
		expectSame()
	})

	It("copies no sizeable object again when a new one has appeared before it", func(ctx context.Context) {
		s3.Put(shared, "in/b", filled('b', 1<<20))
		s3.Put(shared, "in/c", []byte("data"))
		intercept(func(_ *http.Request, count int32) bool { return count == 1 })
		Expect(run(ctx)).NotTo(Succeed())
		s3.Put(shared, "in/a", []byte("data"))
		copies.Store(0)
		intercept(pass)
		Expect(run(ctx)).To(Succeed())
		Expect(copies.Load()).To(BeEquivalentTo(2))
		expectSame()
	})

	It("copies no version but the one that the source's keys have read", func(ctx context.Context) {
		s3.Put(shared, "in/file", []byte("open"))
		var replaced atomic.Bool
		front.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			defer GinkgoRecover()
			if isCopy(r) && !replaced.Swap(true) {
				s3.Put(shared, "in/file", []byte("secret"))
			}
			if r.Header.Get("Range") != "" && replaced.Load() {
				testenv.WriteS3Error(w, http.StatusForbidden, "AccessDenied")
				return
			}
			next.ServeHTTP(w, r)
		})
		tree.ProveRead = true
		Expect(run(ctx)).To(MatchError(ContainSubstring("S3 refused GetObject")))
		Expect(s3.List(shared, "out/")).To(BeEmpty())
	})

	It("does not pass over an object that the store lists and cannot find", func(ctx context.Context) {
		s3.Put(shared, "in/lost", []byte("data"))
		front.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.HasSuffix(r.URL.Path, "/lost") {
				testenv.WriteS3Error(w, http.StatusNotFound, "NoSuchKey")
				return
			}
			next.ServeHTTP(w, r)
		})
		Expect(run(ctx)).To(MatchError(ContainSubstring("lists it, but does not find it")))
	})
}

var _ = Describe("A tree's copy on SeaweedFS", Ordered, ContinueOnFailure, func() { treeSpecs(func() *testenv.S3 { return server }) })

var _ = Describe("A tree's copy on MinIO", Ordered, ContinueOnFailure, func() { treeSpecs(testenv.StartEncryptingS3) })
