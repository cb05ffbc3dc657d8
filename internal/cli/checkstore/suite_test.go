package checkstore_test

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/checkstore"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/cli"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/command"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// TestMain makes the test binary the command too, so that specs see real signals and exit codes.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == "check-store" {
		os.Exit(command.Execute(cli.CheckStoreCommand()))
	}
	os.Exit(m.Run())
}

func TestCheckStore(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(5 * time.Minute)
	RunSpecs(t, "check-store")
}

// domain is a name that is never resolved, since the command reaches it through the spec's proxy.
const domain = "store.test"

var seaweed, minio *testenv.S3

var _ = BeforeSuite(func() {
	seaweed, minio = testenv.StartS3(), testenv.StartMinIO("MINIO_DOMAIN="+domain)
})

// site is a bucket that holds somebody's file, behind a proxy that notes each write.
type site struct {
	*testenv.S3
	bucket string
	proxy  *testenv.Proxy
	env    []string

	mu       sync.Mutex
	fault    testenv.Interceptor
	written  []string
	uploaded []string
}

func newSite(server *testenv.S3, options ...testenv.ServerOption) *site {
	GinkgoHelper()
	s := &site{S3: server, bucket: server.NewBucket(), proxy: testenv.StartProxy("127.0.0.1", server.Endpoint, options...)}
	s.Put(s.bucket, "precious", []byte("kept"))
	s.env = []string{"AWS_ACCESS_KEY_ID=" + s.AccessKey, "AWS_SECRET_ACCESS_KEY=" + s.SecretKey}
	s.proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		// The proxy can break off an answer that starts while it still passes the request on.
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		key := strings.TrimPrefix(strings.TrimPrefix(r.URL.Path, "/"+s.bucket), "/")
		s.mu.Lock()
		// STS and bulk deletes have no key in their path.
		if r.Method != http.MethodGet && r.Method != http.MethodHead && (key != "" || r.Method != http.MethodPost) {
			s.written = append(s.written, key)
		}
		if r.Method == http.MethodPost && r.URL.Query().Has("uploads") {
			s.uploaded = append(s.uploaded, key)
		}
		fault := s.fault
		s.mu.Unlock()
		if fault == nil {
			next.ServeHTTP(w, r)
			return
		}
		fault(w, r, next)
	})
	return s
}

func (s *site) intercept(fault testenv.Interceptor) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

// refuse answers the matching requests with an error.
func (s *site) refuse(status int, code string, matches func(*http.Request) bool) {
	s.intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !matches(r) {
			next.ServeHTTP(w, r)
			return
		}
		testenv.WriteS3Error(w, status, code)
	})
}

func (s *site) writes() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.written)
}

func (s *site) keepVersions() {
	GinkgoHelper()
	_, err := s.Client.PutBucketVersioning(context.Background(), &s3.PutBucketVersioningInput{
		Bucket: &s.bucket, VersioningConfiguration: &types.VersioningConfiguration{Status: types.BucketVersioningStatusEnabled},
	})
	Expect(err).NotTo(HaveOccurred())
}

// start runs the command with nothing of this machine's. Whatever is not on loopback goes to the site's proxy.
func (s *site) start(args ...string) *gexec.Session {
	GinkgoHelper()
	self, err := os.Executable()
	Expect(err).NotTo(HaveOccurred())
	cmd := exec.Command(self, append([]string{"check-store", "--timeout=2m"}, args...)...)
	cmd.Env = append([]string{"HOME=" + GinkgoT().TempDir(), "AWS_EC2_METADATA_DISABLED=true", "HTTP_PROXY=" + s.proxy.URL, "HTTPS_PROXY=" + s.proxy.URL}, s.env...)
	session, err := gexec.Start(cmd, GinkgoWriter, GinkgoWriter)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(func() { session.Kill().Wait() })
	return session
}

type outcome struct {
	checkstore.Report
	Code           int
	Stdout, Stderr string
}

// finish waits for the command, and holds it to what is promised of every run.
func (s *site) finish(session *gexec.Session) outcome {
	GinkgoHelper()
	got := outcome{Code: session.Wait().ExitCode(), Stdout: string(session.Out.Contents()), Stderr: string(session.Err.Contents())}
	if strings.HasPrefix(got.Stdout, "{") {
		Expect(json.Unmarshal([]byte(got.Stdout), &got.Report)).To(Succeed())
		for _, key := range s.writes() {
			Expect(got.Prefix).NotTo(BeEmpty())
			Expect(key).To(HavePrefix(got.Prefix))
		}
	}
	Expect(got.Stdout + got.Stderr).NotTo(Or(ContainSubstring(s.AccessKey), ContainSubstring(s.SecretKey)))
	Expect(s.Get(s.bucket, "precious")).To(BeEquivalentTo("kept"))
	return got
}

// run also expects that nothing is left.
func (s *site) run(args ...string) outcome {
	GinkgoHelper()
	before := s.Buckets()
	got := s.finish(s.start(args...))
	Expect(s.Buckets()).To(Equal(before))
	s.expectClean()
	return got
}

func (s *site) flags(more ...string) []string {
	return append([]string{"-o=json", "--endpoint", s.proxy.URL, "--bucket", s.bucket}, more...)
}

func (s *site) check(more ...string) outcome {
	GinkgoHelper()
	return s.run(s.flags(more...)...)
}

func (s *site) expectClean() {
	GinkgoHelper()
	Expect(s.List(s.bucket, "")).To(ConsistOf("precious"))
	versions, err := s.Client.ListObjectVersions(context.Background(), &s3.ListObjectVersionsInput{Bucket: &s.bucket})
	Expect(err).NotTo(HaveOccurred())
	Expect(versions.Versions).To(HaveLen(1))
	Expect(versions.DeleteMarkers).To(BeEmpty())
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range s.uploaded {
		Expect(s.Uploads(s.bucket, key)).To(BeEmpty(), key)
	}
	s.written, s.uploaded = nil, nil
}

func (o outcome) check(name string) checkstore.Check {
	GinkgoHelper()
	i := slices.IndexFunc(o.Checks, func(c checkstore.Check) bool { return c.Name == name })
	Expect(i).NotTo(Equal(-1), "no check %q in %v", name, o.Checks)
	return o.Checks[i]
}

func (o outcome) with(result checkstore.Result) (names []string) {
	for _, check := range o.Checks {
		if check.Result == result {
			names = append(names, check.Name)
		}
	}
	return names
}

// volume is what the driver makes of the printed class, which it must take without a warning.
func (o outcome) volume() *volume.Volume {
	GinkgoHelper()
	spec := &v1alpha1.MountpointClusterSpec{}
	Expect(o.StorageClass).NotTo(BeNil())
	Expect(class.Validate(o.StorageClass, spec)).To(BeEmpty())
	parsed, err := class.Parse(o.StorageClass)
	Expect(err).NotTo(HaveOccurred())
	pv, err := parsed.SampleVolume("default")
	Expect(err).NotTo(HaveOccurred())
	v, err := volume.Parse(volume.SourceOfPV(pv, spec))
	Expect(err).NotTo(HaveOccurred())
	return v
}

func says(result checkstore.Result, text string) OmegaMatcher {
	return And(HaveField("Result", result), Or(HaveField("Detail", ContainSubstring(text)), HaveField("Fix", ContainSubstring(text))))
}

func file(text string) string {
	GinkgoHelper()
	path := filepath.Join(GinkgoT().TempDir(), "input")
	Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
	return path
}
