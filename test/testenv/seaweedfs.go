package testenv

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// The keys of the server that StartS3 starts.
const (
	accessKey = "testenv-key"
	secretKey = "testenv-secret"
)

// StartS3WithRole starts a SeaweedFS with an STS, and returns the ARN of a role that may do everything.
func StartS3WithRole() (store *S3, role string) {
	GinkgoHelper()
	role, file := "arn:aws:iam::role/all", filepath.Join(GinkgoT().TempDir(), "iam.json")
	Expect(os.WriteFile(file, fmt.Appendf(nil, `{
		"sts": {"tokenDuration": "1h", "maxSessionLength": "12h", "issuer": "test", "signingKey": %q},
		"policy": {"defaultEffect": "Deny"},
		"policies": [{"name": "all", "document": {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": ["s3:*"], "Resource": ["*"]}]}}],
		"roles": [{"roleName": "all", "roleArn": %q, "attachedPolicies": ["all"],
			"trustPolicy": {"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Principal": "*", "Action": ["sts:AssumeRole"]}]}}]}`,
		strings.Repeat("a2tr", 11), role), 0o600)).To(Succeed())
	return StartS3("-s3.iam.config=" + file), role
}

// StartS3 starts a SeaweedFS on loopback, usually from BeforeSuite, and waits until it stores objects. It takes further flags for weed.
func StartS3(flags ...string) *S3 {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	identities := fmt.Sprintf(`{"identities":[{"name":"test","credentials":[{"accessKey":%q,"secretKey":%q}],
		"actions":["Admin","Read","Write","List","Tagging"]}]}`, accessKey, secretKey)
	Expect(os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600)).To(Succeed())

	portFlags := []string{"s3.port", "s3.port.grpc", "master.port", "master.port.grpc",
		"volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"}
	first := reservePorts(len(portFlags))
	cmd := exec.Command(Program("weed"), "server", "-dir=.", "-ip=127.0.0.1", "-s3", "-s3.config=s3.json",
		"-s3.port.iceberg=0", "-s3.allowDeleteBucketNotEmpty=false", "-master.telemetry=false", "-master.peers=none",
		"-volume.max=5000", "-volume.minFreeSpace=100MiB", "-master.volumeSizeLimitMB=256")
	cmd.Args = append(cmd.Args, flags...)
	for i, flag := range portFlags {
		cmd.Args = append(cmd.Args, fmt.Sprintf("-%s=%d", flag, first+i))
	}
	log, err := os.Create(filepath.Join(dir, "weed.log"))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(log.Close)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	// By default each bucket takes seven volume files.
	cmd.Env = []string{"HOME=" + dir, "WEED_MASTER_VOLUME_GROWTH_COPY_1=1", "AWS_EC2_METADATA_DISABLED=true"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	Expect(cmd.Start()).To(Succeed())
	DeferCleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		removeSockets(first, len(portFlags))
	})

	store := NewS3("http://"+loopback(first), accessKey, secretKey)
	Eventually(store.probe, 3*time.Minute, 100*time.Millisecond).Should(Succeed(), func() string {
		text, _ := os.ReadFile(log.Name())
		return "SeaweedFS did not start:\n" + string(text)
	})
	return store
}

// probe stores an object and removes it again. SeaweedFS makes the missing bucket by itself.
func (s *S3) probe() error {
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	bucket, key := new("probe"), new("probe")
	once := func(o *s3.Options) { o.RetryMaxAttempts = 1 }
	if _, err := s.Client.PutObject(ctx, &s3.PutObjectInput{Bucket: bucket, Key: key, Body: strings.NewReader("probe")}, once); err != nil {
		return err
	}
	if _, err := s.Client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: bucket, Key: key}, once); err != nil {
		return err
	}
	_, err := s.Client.DeleteBucket(ctx, &s3.DeleteBucketInput{Bucket: bucket}, once)
	return err
}

// reservePorts returns the first of n free ports in a row. They lie below the kernel's ephemeral
// range, so no outgoing connection takes one, and a listener just before them keeps other tests away.
func reservePorts(n int) int {
	GinkgoHelper()
	const lowest, blockSize, blocks = 20000, 16, 700
	for range 100 {
		base := lowest + blockSize*rand.IntN(blocks)
		reservation, err := net.Listen("tcp", loopback(base))
		if err != nil {
			continue
		}
		DeferCleanup(reservation.Close)
		if portsFree(base+1, n) {
			return base + 1
		}
	}
	Fail("found no free ports on loopback")
	return 0
}

func portsFree(first, n int) bool {
	for port := first; port < first+n; port++ {
		listener, err := net.Listen("tcp", loopback(port))
		if err != nil {
			return false
		}
		_ = listener.Close()
	}
	return true
}

// removeSockets removes the Unix sockets that SeaweedFS makes in /tmp, named after its ports.
func removeSockets(first, n int) {
	for port := first; port < first+n; port++ {
		sockets, _ := filepath.Glob(fmt.Sprintf("/tmp/seaweedfs-*-%d.sock", port))
		for _, socket := range sockets {
			_ = os.Remove(socket)
		}
	}
}

func loopback(port int) string { return fmt.Sprintf("127.0.0.1:%d", port) }
