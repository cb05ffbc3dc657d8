package testenv

import (
	"bytes"
	"context"
	"io"
	"net/http"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/rand"
)

// Region is the region of every test bucket, except on Garage.
const Region = "us-east-1"

// S3 is a test's direct view of an S3 server. Requests use path style.
type S3 struct {
	Endpoint  string
	Region    string
	AccessKey string
	SecretKey string
	Client    *s3.Client
}

// NewS3 returns a view of the server at endpoint. It takes nothing from the environment.
func NewS3(endpoint, accessKey, secretKey string) *S3 {
	return newS3(endpoint, Region, accessKey, secretKey)
}

// As returns a view of the same server with other keys.
func (s *S3) As(accessKey, secretKey string) *S3 {
	return newS3(s.Endpoint, s.Region, accessKey, secretKey)
}

func newS3(endpoint, region, accessKey, secretKey string) *S3 {
	return &S3{Endpoint: endpoint, Region: region, AccessKey: accessKey, SecretKey: secretKey, Client: s3.New(s3.Options{
		BaseEndpoint:               &endpoint,
		Region:                     region,
		UsePathStyle:               true,
		Credentials:                credentials.NewStaticCredentialsProvider(accessKey, secretKey, ""),
		HTTPClient:                 &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}},
		RequestChecksumCalculation: aws.RequestChecksumCalculationWhenRequired,
		ResponseChecksumValidation: aws.ResponseChecksumValidationWhenRequired,
	})}
}

// NewBucket makes an empty bucket and returns its unique name.
func (s *S3) NewBucket() string {
	GinkgoHelper()
	name := "bucket-" + rand.String(8)
	s.MakeBucket(name)
	return name
}

// MakeBucket makes the named bucket.
func (s *S3) MakeBucket(name string) {
	GinkgoHelper()
	_, err := s.Client.CreateBucket(context.Background(), &s3.CreateBucketInput{Bucket: &name})
	Expect(err).NotTo(HaveOccurred())
}

// Buckets lists the buckets' names.
func (s *S3) Buckets() []string {
	GinkgoHelper()
	out, err := s.Client.ListBuckets(context.Background(), &s3.ListBucketsInput{})
	Expect(err).NotTo(HaveOccurred())
	var buckets []string
	for _, bucket := range out.Buckets {
		buckets = append(buckets, aws.ToString(bucket.Name))
	}
	return buckets
}

// Put stores an object.
func (s *S3) Put(bucket, key string, data []byte) {
	GinkgoHelper()
	_, err := s.Client.PutObject(context.Background(), &s3.PutObjectInput{Bucket: &bucket, Key: &key, Body: bytes.NewReader(data)})
	Expect(err).NotTo(HaveOccurred())
}

// Get returns an object's bytes. It returns an error in place of failing, so that it can be
// polled: Eventually(store.Get).WithArguments(bucket, key).Should(BeEquivalentTo("text")).
func (s *S3) Get(bucket, key string) ([]byte, error) {
	out, err := s.Client.GetObject(context.Background(), &s3.GetObjectInput{Bucket: &bucket, Key: &key})
	if err != nil {
		return nil, err
	}
	defer func() { _ = out.Body.Close() }()
	return io.ReadAll(out.Body)
}

// List returns every key under prefix.
func (s *S3) List(bucket, prefix string) []string {
	GinkgoHelper()
	var keys []string
	pages := s3.NewListObjectsV2Paginator(s.Client, &s3.ListObjectsV2Input{Bucket: &bucket, Prefix: &prefix})
	for pages.HasMorePages() {
		page, err := pages.NextPage(context.Background())
		Expect(err).NotTo(HaveOccurred())
		for _, object := range page.Contents {
			keys = append(keys, aws.ToString(object.Key))
		}
	}
	return keys
}
