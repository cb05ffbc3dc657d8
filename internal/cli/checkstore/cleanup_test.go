package checkstore_test

import (
	"context"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
)

var _ = Describe("To leave nothing behind, check-store", func() {
	It("stores nothing in a bucket that would retain it", func(ctx context.Context) {
		s := newSite(minio)
		s.bucket += "-locked"
		_, err := s.Client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &s.bucket, ObjectLockEnabledForBucket: new(true)})
		Expect(err).NotTo(HaveOccurred())
		s.Put(s.bucket, "precious", []byte("kept"))
		_, err = s.Client.PutObjectLockConfiguration(ctx, &s3.PutObjectLockConfigurationInput{Bucket: &s.bucket, ObjectLockConfiguration: &types.ObjectLockConfiguration{
			ObjectLockEnabled: types.ObjectLockEnabledEnabled,
			Rule:              &types.ObjectLockRule{DefaultRetention: &types.DefaultRetention{Mode: types.ObjectLockRetentionModeCompliance, Days: new(int32(1))}},
		}})
		Expect(err).NotTo(HaveOccurred())
		Expect(s.check().check("retention")).To(says(failed, "object lock"))
	})

	DescribeTable("stores nothing with keys that may not", func(matches func(*http.Request) bool) {
		s := newSite(minio)
		s.keepVersions()
		s.refuse(http.StatusForbidden, "AccessDenied", matches)
		got := s.check()
		Expect(got.with(failed)).To(ConsistOf("write and delete"))
	},
		Entry("write", func(r *http.Request) bool { return r.Method == http.MethodPut }),
		Entry("delete", func(r *http.Request) bool { return r.Method == http.MethodDelete || r.URL.Query().Has("delete") }),
		Entry("delete versions", func(r *http.Request) bool { return r.URL.Query().Has("versionId") || r.URL.Query().Has("delete") }),
		Entry("abort uploads", func(r *http.Request) bool { return r.Method == http.MethodDelete && r.URL.Query().Has("uploadId") }),
		Entry("list uploads", func(r *http.Request) bool { return r.Method == http.MethodGet && r.URL.Query().Has("uploads") }),
	)

	It("cleans up through an answer that breaks off", func() {
		s := newSite(minio)
		var renamed, cut atomic.Bool
		s.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Query().Has("renameObject") {
				renamed.Store(true)
			}
			if renamed.Load() && r.URL.Query().Has("versions") && strings.Count(r.URL.Query().Get("prefix"), "/") == 1 && !cut.Swap(true) {
				_, _ = io.WriteString(w, "<ListVersionsResult><Version>")
				return
			}
			next.ServeHTTP(w, r)
		})
		Expect(s.check().check("clean-up").Result).To(Equal(ok))
		Expect(cut.Load()).To(BeTrue())
	})

	It("names the prefix that it could not empty", func() {
		s := newSite(minio)
		var broken atomic.Bool
		s.refuse(http.StatusForbidden, "AccessDenied", func(r *http.Request) bool {
			if r.URL.Query().Has("renameObject") {
				broken.Store(true)
			}
			return broken.Load() && (r.Method == http.MethodDelete && !r.URL.Query().Has("uploadId") || r.URL.Query().Has("delete"))
		})
		got := s.finish(s.start(s.flags()...))
		Expect(got.Code).To(Equal(1))
		Expect(got.check("clean-up")).To(says(failed, "s3://"+s.bucket+"/"+got.Prefix))
	})

	DescribeTable("removes all that it made, with a write that lands late, after two of", func(signal os.Signal, held func(*http.Request) bool) {
		s := newSite(minio)
		s.keepVersions()
		var once sync.Once
		arrived, release, landed := make(chan struct{}), make(chan struct{}), make(chan struct{})
		s.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			hold := false
			if held(r) {
				once.Do(func() { hold = true })
			}
			if hold {
				defer close(landed)
				close(arrived)
				<-release
				// As a store does, this goes on whether or not the client still waits.
				r = r.WithContext(context.WithoutCancel(r.Context()))
			}
			next.ServeHTTP(w, r)
		})
		session := s.start(s.flags()...)
		Eventually(arrived).Should(BeClosed())
		Eventually(session.Signal(signal).Err).Should(gbytes.Say("Stopping"))
		Consistently(session.Signal(signal).Exited, "500ms").ShouldNot(BeClosed())
		close(release)
		got := s.finish(session)
		Eventually(landed).Should(BeClosed())
		s.expectClean()
		Expect(got).To(And(HaveField("Code", 2), HaveField("StorageClass", BeNil())))
		Expect(got.check("clean-up").Result).To(Equal(ok))
	},
		Entry("SIGINT", syscall.SIGINT, func(r *http.Request) bool { return r.Method == http.MethodPost && r.URL.Query().Has("uploads") }),
		Entry("SIGTERM", syscall.SIGTERM, func(r *http.Request) bool {
			return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/read")
		}),
	)
})
