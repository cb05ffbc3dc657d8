package store_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var _ = Describe("A connection", func() {
	It("follows the store to the bucket's region, unless one was given", func(ctx context.Context) {
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/") {
				next.ServeHTTP(w, r)
				return
			}
			w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
			testenv.WriteS3Error(w, http.StatusMovedPermanently, "PermanentRedirect")
		})
		Expect(bucket.Exists(ctx)).To(BeTrue())
		Expect(bucket.Any(ctx, "")).To(BeEmpty())
		Expect(open(func(c *store.Config) { c.Region = "us-west-2" }).Exists(ctx)).Error().To(MatchError(ContainSubstring("set spec.s3.region")))
	})

	It("makes a bucket in the cluster's region if no other is named", func(ctx context.Context) {
		GinkgoT().Setenv("AWS_REGION", "")
		GinkgoT().Setenv("AWS_DEFAULT_REGION", "")
		bodies := make(chan string, 1)
		proxy.Intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
			body, _ := io.ReadAll(r.Body)
			bodies <- string(body)
		})
		Expect(open(func(c *store.Config) { c.HomeRegion = "eu-north-1" }).Create(ctx)).To(Succeed())
		Expect(<-bodies).To(ContainSubstring("<LocationConstraint>eu-north-1<"))
	})

	It("makes a bucket on a store that takes no location", func(ctx context.Context) {
		refuse(http.StatusBadRequest, "InvalidLocationConstraint", func(r *http.Request) bool { return r.ContentLength > 0 })
		Expect(open(func(c *store.Config) { c.Bucket, c.Region = name+"-new", "auto" }).Create(ctx)).To(Succeed())
		Expect(server.Buckets()).To(ContainElement(name + "-new"))
	})

	It("sends the volume's payer, owner and encryption", func(ctx context.Context) {
		headers := make(chan http.Header, 1)
		proxy.Intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { headers <- r.Header })
		Expect(open(func(c *store.Config) {
			c.RequesterPays, c.ExpectedOwner, c.SSE, c.KMSKeyID = true, "123456789012", "aws:kms", "key"
		}).CreateProof(ctx, store.Proof{Prefix: "a/"})).To(Succeed())
		Expect(<-headers).To(And(
			HaveKeyWithValue("X-Amz-Request-Payer", ConsistOf("requester")),
			HaveKeyWithValue("X-Amz-Expected-Bucket-Owner", ConsistOf("123456789012")),
			HaveKeyWithValue("X-Amz-Server-Side-Encryption", ConsistOf("aws:kms")),
			HaveKeyWithValue("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id", ConsistOf("key")),
		))
	})

	It("names an untrusted certificate, in the same words each time", func(ctx context.Context) {
		secure := testenv.StartProxy("127.0.0.1", server.Endpoint, testenv.WithTLS())
		untrusting := open(func(c *store.Config) { c.Endpoint = secure.URL })
		_, err := untrusting.Exists(ctx)
		Expect(err).To(MatchError(And(ContainSubstring("unknown authority"), ContainSubstring("spec.s3.caBundle"))))
		Expect(store.Refused(err)).To(BeFalse())
		Expect(untrusting.Exists(ctx)).Error().To(MatchError(err.Error()))
		Expect(open(func(c *store.Config) { c.Endpoint, c.Trust.CA = secure.URL, string(secure.CA) }).Exists(ctx)).To(BeTrue())
	})

	Describe("without keys", func() {
		BeforeEach(func() {
			for _, variable := range os.Environ() {
				if key, _, _ := strings.Cut(variable, "="); strings.HasPrefix(key, "AWS_") && key != "AWS_EC2_METADATA_DISABLED" {
					GinkgoT().Setenv(key, "")
				}
			}
			GinkgoT().Setenv("AWS_CONFIG_FILE", os.DevNull)
			GinkgoT().Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
		})

		It("says how to give the controller an identity", func(ctx context.Context) {
			Expect(open(func(c *store.Config) { c.Keys = nil }).Exists(ctx)).Error().To(MatchError(ContainSubstring("set spec.s3.credentialsSecret")))
		})

		It("exchanges the pod's token at the cluster's STS endpoint", func(ctx context.Context) {
			token := filepath.Join(GinkgoT().TempDir(), "token")
			Expect(os.WriteFile(token, []byte("pod-token"), 0o600)).To(Succeed())
			GinkgoT().Setenv("AWS_WEB_IDENTITY_TOKEN_FILE", token)
			GinkgoT().Setenv("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/provisioner")
			sts := testenv.StartServer("127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.FormValue("WebIdentityToken") != "pod-token" {
					w.WriteHeader(http.StatusForbidden)
					return
				}
				_, _ = fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>
					<AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken></SessionToken><Expiration>%s</Expiration>
					</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`,
					server.AccessKey, server.SecretKey, time.Now().Add(time.Hour).UTC().Format(time.RFC3339))
			}))
			Expect(open(func(c *store.Config) { c.Keys, c.Trust.STSEndpoint = nil, sts.URL }).Exists(ctx)).To(BeTrue())
		})
	})
})
