package store_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// These imitate what `make test-stores` sees on the real stores.
var _ = DescribeTable("A refusal gets the fix for its cause, and shows no key", func(ctx context.Context, status int, code, message, fix string) {
	proxy.Intercept(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(status)
		_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>%s</Message></Error>", code, message)
	})
	Expect(bucket.ReplaceProof(ctx, store.Proof{})).To(MatchError(And(ContainSubstring(fix), Not(ContainSubstring(server.AccessKey)))))
},
	Entry(nil, 403, "AccessDenied", "Forbidden: No such key: testenv-key", "correct the keys"),
	Entry(nil, 403, "AccessDenied", "Forbidden: Invalid signature", "correct the keys"),
	Entry(nil, 403, "AccessDenied", "Forbidden: Operation is not allowed for this key.", "allow that request"),
	Entry(nil, 403, "AccessDenied", "Forbidden: Bucket size quota is reached", "the quota is used up"),
	Entry(nil, 403, "QuotaExceeded", "", "the quota is used up"),
	Entry(nil, 400, "InvalidRequest", "Object is WORM protected and cannot be overwritten", "under object lock"),
	Entry(nil, 403, "AccessDenied", "User: a is not authorized to perform: kms:GenerateDataKey on resource: b", "enable the KMS key"),
	Entry(nil, 400, "AuthorizationHeaderMalformed", "unexpected scope</Message><Region>garage</Region><Message>", "region=garage"),
)

var _ = DescribeTable("A bare denial is blamed on the keys only if they may do nothing at all", func(ctx context.Context, denied, fix string) {
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasPrefix(r.URL.Path, denied) {
			next.ServeHTTP(w, r)
			return
		}
		w.WriteHeader(http.StatusForbidden)
		_, _ = io.WriteString(w, "<Error><Code>AccessDenied</Code><Message></Message></Error>")
	})
	Expect(bucket.Exists(ctx)).Error().To(MatchError(ContainSubstring("with AccessDenied; " + fix)))
},
	Entry(nil, "/", "correct the keys"),
	Entry(nil, "/bucket", "check the keys"),
)

var _ = It("A purge finds its own uploads, and no others, on a store that lists them by whole key or for all buckets", func(ctx context.Context) {
	_, err := server.Client.CreateMultipartUpload(ctx, &awss3.CreateMultipartUploadInput{Bucket: &name, Key: new("data/up")})
	Expect(err).NotTo(HaveOccurred())
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		const upload = "<Upload><Key>%s</Key><UploadId>1</UploadId></Upload>"
		switch prefix := r.URL.Query().Get("prefix"); {
		case !asks("uploads")(r) || prefix == "data/up":
			next.ServeHTTP(w, r)
		case prefix == "":
			_, _ = fmt.Fprintf(w, "<ListMultipartUploadsResult>"+upload+upload+"</ListMultipartUploadsResult>", "data/in-another-bucket", "data/up")
		default:
			_, _ = io.WriteString(w, "<ListMultipartUploadsResult/>")
		}
	})
	Expect(bucket.Any(ctx, "data/")).To(Equal("data/up"))
	Expect(bucket.Purge(ctx, "data/", store.Progress{})).To(Succeed())
	Expect(server.Client.ListMultipartUploads(ctx, &awss3.ListMultipartUploadsInput{Bucket: &name})).To(HaveField("Uploads", BeEmpty()))
	Expect(bucket.Any(ctx, "")).To(BeEmpty())
})

var _ = It("A volume's dual-stack holds for whoever opens its bucket", func(ctx context.Context) {
	v, err := volume.Parse(v1alpha1.MountSource{Attributes: map[string]string{"bucketName": "data"}, MountOptions: []string{"dual-stack", "region=eu-west-1"}})
	Expect(err).NotTo(HaveOccurred())
	// This sends nothing.
	Expect(store.New(store.ConfigOf(v), nil, nil, nil).Address(ctx)).To(HaveField("Host", "data.s3.dualstack.eu-west-1.amazonaws.com"))
})

var _ = It("An open bucket signs with a new secret that comes under the same id", func(ctx context.Context) {
	secret := "an-earlier-secret"
	keys := aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
		return aws.Credentials{AccessKeyID: server.AccessKey, SecretAccessKey: secret}, nil
	})
	opened := store.New(store.Config{Bucket: name, Endpoint: server.Endpoint, PathStyle: true}, http.DefaultClient, keys, store.QuickRetryer())
	Expect(opened.Exists(ctx)).Error().To(MatchError(ContainSubstring("correct the keys")))
	secret = server.SecretKey
	Expect(opened.Exists(ctx)).To(BeTrue())
})
