package testenv

import (
	"context"
	"encoding/base64"
	"os/exec"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// StartEncryptingS3 starts a MinIO on loopback that encrypts every object with a KMS key. As on
// Amazon S3, such an object's ETag looks like its MD5 and is not.
func StartEncryptingS3() *S3 {
	GinkgoHelper()
	return StartMinIO("MINIO_KMS_SECRET_KEY=key:"+base64.StdEncoding.EncodeToString(make([]byte, 32)), "MINIO_KMS_AUTO_ENCRYPTION=on")
}

// StartMinIO starts a MinIO on loopback, with further environment variables.
func StartMinIO(env ...string) *S3 {
	GinkgoHelper()
	dir, address := GinkgoT().TempDir(), loopback(reservePorts(1))
	cmd := exec.Command(Program("minio"), "server", "--quiet", "--address", address, "data")
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, GinkgoWriter, GinkgoWriter
	cmd.Env = append([]string{
		"HOME=" + dir, "MINIO_ROOT_USER=" + accessKey, "MINIO_ROOT_PASSWORD=" + secretKey, "MINIO_BROWSER=off", "MINIO_UPDATE=off",
	}, env...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Expect(cmd.Start()).To(Succeed())
	DeferCleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	store := NewS3("http://"+address, accessKey, secretKey)
	Eventually(func() error {
		_, err := store.Client.ListBuckets(context.Background(), &s3.ListBucketsInput{}, func(o *s3.Options) { o.RetryMaxAttempts = 1 })
		return err
	}, 3*time.Minute, 100*time.Millisecond).Should(Succeed())
	return store
}
