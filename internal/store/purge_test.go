package store_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
)

func enableVersioning(ctx context.Context) {
	GinkgoHelper()
	Expect(server.Client.PutBucketVersioning(ctx, &awss3.PutBucketVersioningInput{
		Bucket: &name, VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
	})).NotTo(BeNil())
}

// history returns the key of each version, delete marker and unfinished upload.
func history(ctx context.Context) (keys []string) {
	GinkgoHelper()
	versions, err := server.Client.ListObjectVersions(ctx, &awss3.ListObjectVersionsInput{Bucket: &name})
	Expect(err).NotTo(HaveOccurred())
	uploads, err := server.Client.ListMultipartUploads(ctx, &awss3.ListMultipartUploadsInput{Bucket: &name})
	Expect(err).NotTo(HaveOccurred())
	for _, version := range versions.Versions {
		keys = append(keys, *version.Key)
	}
	for _, marker := range versions.DeleteMarkers {
		keys = append(keys, *marker.Key)
	}
	for _, upload := range uploads.Uploads {
		keys = append(keys, *upload.Key)
	}
	return keys
}

// answer has the proxy answer the matching requests with 200 and a body.
func answer(body string, matches func(*http.Request) bool) {
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if matches(r) {
			_, _ = io.WriteString(w, body)
			return
		}
		next.ServeHTTP(w, r)
	})
}

var _ = Describe("Purge", func() {
	It("deletes every page, and resumes where it was stopped", func(ctx context.Context) {
		put(append(numbered("vol/", 1100), "vol-1/file")...)
		Expect(bucket.Count(ctx, "vol/", func(context.Context) error { return nil })).To(Equal(store.Usage{Objects: 1100}))
		stop, deleted := errors.New("stop"), 0
		progress := store.Progress{Deleted: func(count int) { deleted += count }, Before: func() error {
			if deleted > 0 {
				return stop
			}
			return nil
		}}
		Expect(bucket.Purge(ctx, "vol/", progress)).To(MatchError(stop))
		Expect(server.List(name, "vol/")).To(HaveLen(100))
		Expect(bucket.Purge(ctx, "vol/", store.Progress{})).To(Succeed())
		Expect(server.List(name, "")).To(ConsistOf("vol-1/file"))
	})

	It("deletes versions, delete markers and unfinished uploads, which also keep a prefix from being free", func(ctx context.Context) {
		put("vol/before-versioning")
		enableVersioning(ctx)
		for _, prefix := range []string{"vol/", "vol-1/"} {
			put(prefix+"file", prefix+"file", prefix+"old/gone")
			Expect(server.Client.DeleteObject(ctx, &awss3.DeleteObjectInput{Bucket: &name, Key: new(prefix + "old/gone")})).NotTo(BeNil())
			Expect(server.Client.CreateMultipartUpload(ctx, &awss3.CreateMultipartUploadInput{Bucket: &name, Key: new(prefix + "big/a b+c")})).NotTo(BeNil())
		}
		Expect(bucket.Any(ctx, "vol/old/")).To(Equal("vol/old/gone"))
		Expect(bucket.Any(ctx, "vol/big/")).To(Equal("vol/big/a b+c"))
		Expect(bucket.Purge(ctx, "vol/", store.Progress{})).To(Succeed())
		Expect(history(ctx)).To(ConsistOf("vol-1/file", "vol-1/file", "vol-1/old/gone", "vol-1/old/gone", "vol-1/big/a b+c"))
		Expect(bucket.Any(ctx, "vol/")).To(BeEmpty())
	})

	DescribeTable("deletes keys of any spelling, and directory markers,", func(ctx context.Context, fault func()) {
		const prefix = "my vol+é/"
		for _, key := range []string{"a b", "a+b", "a%2Fb", "100%", "<&>\"'", "日本語", "line\nbreak", "bell\a", "dir/", "dir/sub/file", "empty/", ""} {
			put(prefix + key)
		}
		put("my vol/file")
		fault()
		Expect(bucket.Purge(ctx, prefix, store.Progress{})).To(Succeed())
		Expect(server.List(name, "")).To(ConsistOf("my vol/file"))
	},
		Entry("on a whole store", func() {}),
		Entry("without bulk delete", func() { refuse(http.StatusNotImplemented, "NotImplemented", asks("delete")) }),
		Entry("without listings of versions and uploads", func() { refuse(http.StatusNotImplemented, "NotImplemented", asks("versions", "uploads")) }),
	)

	It("reads a listing of uploads with a key that XML cannot hold", func(ctx context.Context) {
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			switch {
			case !asks("uploads")(r):
				next.ServeHTTP(w, r)
			case asks("encoding-type")(r):
				_, _ = io.WriteString(w, "<R><EncodingType>url</EncodingType><Upload><Key>vol/%07</Key></Upload></R>")
			default:
				_, _ = io.WriteString(w, "<R><Upload><Key>vol/&#x7;</Key></Upload></R>")
			}
		})
		Expect(bucket.Any(ctx, "vol/")).To(Equal("vol/\a"))
	})

	It("keeps to bulk deletes on a store that wants Content-MD5 and no newer checksum", func(ctx context.Context) {
		put("vol/a", "vol/b")
		refuse(http.StatusBadRequest, "InvalidRequest", func(r *http.Request) bool {
			for header := range r.Header {
				if strings.Contains(strings.ToLower(header), "checksum") || header == "X-Amz-Trailer" {
					return true
				}
			}
			return r.Method == http.MethodDelete || r.Method == http.MethodPost && r.Header.Get("Content-MD5") == ""
		})
		Expect(bucket.Purge(ctx, "vol/", store.Progress{})).To(Succeed())
		Expect(server.List(name, "")).To(BeEmpty())
		Expect(bucket.CreateProof(ctx, store.Proof{Prefix: "vol/"})).To(Succeed())
	})

	It("refuses a prefix that is no directory inside the bucket", func(ctx context.Context) {
		put("vol/file")
		for _, prefix := range []string{"", "/", "vol", "/vol/", "x/../"} {
			Expect(bucket.Purge(ctx, prefix, store.Progress{})).To(MatchError(ContainSubstring("refusing to delete")))
		}
		Expect(server.List(name, "")).To(HaveLen(1))
	})

	DescribeTable("stops and says why", func(ctx context.Context, parameter, body, cause string) {
		put("vol/file", "other/file")
		answer(body, asks(parameter))
		Expect(bucket.Purge(ctx, "vol/", store.Progress{})).To(MatchError(ContainSubstring(cause)))
		Expect(server.List(name, "")).To(HaveLen(2))
	},
		Entry("when one key of a bulk delete is refused", "delete",
			"<DeleteResult><Error><Key>vol/file</Key><Code>AccessDenied</Code><Message>locked</Message></Error></DeleteResult>", "AccessDenied (locked)"),
		Entry("when the store only pretends to delete", "delete", "<DeleteResult/>", `still lists "vol/file"`),
		Entry("when a listing strays from the prefix", "versions",
			"<ListVersionsResult><Version><Key>other/file</Key></Version></ListVersionsResult>", "cannot be trusted"),
		Entry("when a key could be read as a path out of the prefix", "versions",
			"<ListVersionsResult><Version><Key>vol/../other/file</Key></Version></ListVersionsResult>", "not safe to delete"),
		Entry("when a listing goes round in circles", "versions",
			"<ListVersionsResult><IsTruncated>true</IsTruncated></ListVersionsResult>", "never ends"),
	)
})

var _ = Describe("Remove", func() {
	It("deletes a bucket whose directories have just been emptied, and never asks to delete a full one", func(ctx context.Context) {
		put("data/a/b/file", "data/c d/file")
		refuse(http.StatusTeapot, "Asked", func(r *http.Request) bool { return r.Method == http.MethodDelete })
		Expect(bucket.Remove(ctx)).To(MatchError(&store.NotEmptyError{Bucket: name, Key: "data/a/b/file"}))
		proxy.Restore()
		Expect(bucket.Purge(ctx, "data/", store.Progress{})).To(Succeed())
		Expect(bucket.Remove(ctx)).To(Succeed())
		Expect(bucket.Exists(ctx)).To(BeFalse())
		Expect(bucket.Remove(ctx)).To(Succeed())
	})
})

var _ = Describe("A proof", func() {
	It("is written once, and deleted with all its versions and no other proof", func(ctx context.Context) {
		enableVersioning(ctx)
		first := store.Proof{Version: store.ProofVersion, Cluster: "first", Prefix: "a/"}
		second, deeper := first, first
		second.Cluster, deeper.Prefix = "second", "a/b/"
		Expect(bucket.ReadProof(ctx, first.Key())).To(BeNil())
		Expect(bucket.CreateProof(ctx, first)).To(Succeed())
		Expect(bucket.CreateProof(ctx, second)).To(MatchError(store.Taken, "s3.Taken"))
		Expect(bucket.ReadProof(ctx, first.Key())).To(Equal(&first))
		Expect(bucket.ReplaceProof(ctx, second)).To(Succeed())
		Expect(bucket.ReadProof(ctx, first.Key())).To(Equal(&second))
		Expect(bucket.CreateProof(ctx, deeper)).To(Succeed())
		Expect(bucket.DeleteProof(ctx, second)).To(Succeed())
		Expect(history(ctx)).To(ConsistOf(deeper.Key()))
	})
})
