package testenv

import (
	"context"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// Sign signs anew a request that an Interceptor has changed.
func (s *S3) Sign(r *http.Request) {
	GinkgoHelper()
	r.Header.Del("Authorization")
	signer := v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	keys := aws.Credentials{AccessKeyID: s.AccessKey, SecretAccessKey: s.SecretKey}
	Expect(signer.SignHTTP(r.Context(), keys, r, r.Header.Get("X-Amz-Content-Sha256"), "s3", Region, time.Now())).To(Succeed())
}

// Uploads returns the ids of the unfinished uploads under a prefix. MinIO takes the prefix for a whole key.
func (s *S3) Uploads(bucket, prefix string) []string {
	GinkgoHelper()
	out, err := s.Client.ListMultipartUploads(context.Background(), &s3.ListMultipartUploadsInput{Bucket: &bucket, Prefix: &prefix})
	Expect(err).NotTo(HaveOccurred())
	var ids []string
	for _, upload := range out.Uploads {
		ids = append(ids, aws.ToString(upload.UploadId))
	}
	return ids
}
