package testenv

import (
	"encoding/base64"
	"os/exec"

	. "github.com/onsi/ginkgo/v2"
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
	cmd.Dir = dir
	cmd.Env = append([]string{
		"HOME=" + dir, "MINIO_ROOT_USER=" + accessKey, "MINIO_ROOT_PASSWORD=" + secretKey,
		"MINIO_BROWSER=off", "MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off",
	}, env...)
	startDaemon(cmd)
	store := NewS3("http://"+address, accessKey, secretKey)
	store.await()
	return store
}
