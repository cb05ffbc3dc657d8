package mounter

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store/access"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var _ = Describe("Signing in", func() {
	var notices chan protocol.Notice
	signInWith := func(source protocol.Credentials) *signIn {
		notices = make(chan protocol.Notice, 10)
		v := &volume.Volume{}
		s := newSignIn(access.NewNetwork(access.NewSettings(nil, source.Env, v)), func(notice protocol.Notice) { notices <- notice })
		s.update(source)
		DeferCleanup(s.close)
		return s
	}

	It("gives keys only to whoever has the engine's token", func() {
		env, stop, err := serveCredentials(signInWith(protocol.Credentials{Keys: &protocol.Keys{ID: "id", Secret: "hunter2"}}))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(stop)
		_, address, _ := strings.Cut(env[0], "=")
		_, token, _ := strings.Cut(env[1], "=")
		fetch := func(token string) ([]byte, error) {
			request, _ := http.NewRequest(http.MethodGet, address, nil)
			request.Header.Set("Authorization", token)
			response, err := http.DefaultClient.Do(request)
			Expect(err).NotTo(HaveOccurred())
			defer func() { _ = response.Body.Close() }()
			return io.ReadAll(response.Body)
		}
		Expect(fetch("")).To(BeEmpty())
		Expect(fetch(token)).To(ContainSubstring("hunter2"))
	})

	It("keeps good keys through a failed renewal, and tells of it", func(ctx context.Context) {
		var down atomic.Bool
		exchange := &testenv.TokenExchange{AccessKey: "id", SecretKey: "secret", Lifetime: time.Hour, Check: func(_, token string) error {
			if down.Load() {
				return errors.New("no association for " + token)
			}
			return nil
		}}
		s := signInWith(protocol.Credentials{Description: "account", Container: &protocol.Container{URI: testenv.StartServer("127.0.0.1", exchange).URL, Token: "pod-token"}})
		for range 3 {
			Expect(s.Retrieve(ctx)).To(HaveField("AccessKeyID", "id"))
		}
		Expect(exchange.Granted()).To(BeEquivalentTo(1))
		down.Store(true)
		s.renewAt = time.Time{}
		Expect(s.Retrieve(ctx)).To(HaveField("AccessKeyID", "id"))
		Eventually(notices).Should(Receive(HaveField("Message", ContainSubstring("no association for [redacted]"))))
	})

	It("warns before a token that was not renewed ends", func() {
		signInWith(protocol.Credentials{Container: &protocol.Container{}, Expires: time.Now().Add(time.Minute)})
		Eventually(notices).Should(Receive(HaveField("Message", ContainSubstring("has not renewed it"))))
	})

	It("takes the node's role from instance metadata", func(ctx context.Context) {
		metadata := testenv.StartServer("127.0.0.1", testenv.InstanceMetadata("node-id"))
		s := signInWith(protocol.Credentials{NodeRole: true, Env: map[string]string{"AWS_EC2_METADATA_SERVICE_ENDPOINT": metadata.URL}})
		Expect(s.Retrieve(ctx)).To(And(HaveField("AccessKeyID", "node-id"), HaveField("SessionToken", "t")))
	})
})

var _ = Describe("The network's settings", func() {
	It("add a private CA to the system's roots", func() {
		roots := filepath.Join(GinkgoT().TempDir(), "roots")
		Expect(os.WriteFile(roots, []byte("system"), 0o600)).To(Succeed())
		GinkgoT().Setenv("SSL_CERT_FILE", roots)
		n := access.NewNetwork(access.Settings{})
		Expect(n.Bundle()).To(BeNil())
		n.Trust("private")
		Expect(n.Bundle()).To(BeEquivalentTo("system\nprivate\n"))
	})

	It("give the engine NO_PROXY in the one form that it knows", func() {
		s := access.NewSettings(nil, map[string]string{"NO_PROXY": "*.amazonaws.com, store:443,other:9000,10.0.0.0/8"}, &volume.Volume{})
		Expect(proxyEnv(s, &volume.Volume{})).To(ConsistOf("no_proxy=.amazonaws.com,store,other:9000,10.0.0.0/8"))
	})

	It("let the volume win, and keep the pod's other variables from the engine", func() {
		v := &volume.Volume{HTTPSProxy: "own:1", STSRegion: "sts", PodIdentity: true, Endpoint: "http://store"}
		environ := []string{"AWS_ACCESS_KEY_ID=x", "RCLONE_CONFIG=x", "TZ=UTC", "NO_PROXY=pod"}
		s := access.NewSettings(environ, map[string]string{"HTTPS_PROXY": "cluster:1", "AWS_REGION": "plugin"}, v)
		Expect(proxyEnv(s, v)).To(ConsistOf("https_proxy=own:1", "no_proxy=pod"))
		Expect(engineEnv(environ, s, v)).To(ConsistOf("TZ=UTC", "AWS_EC2_METADATA_DISABLED=true"))
		Expect([]string{s.STSRegion, s.BucketRegion}).To(HaveEach("sts"))
	})
})

var _ = Describe("With no region named and no instance metadata", func() {
	// The proxy notes where each request was going, and lets none through.
	var hosts chan string
	var s *session
	BeforeEach(func() {
		hosts = make(chan string, 10)
		proxy := testenv.StartServer("127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			hosts <- r.Host
			w.WriteHeader(http.StatusForbidden)
		}))
		v := &volume.Volume{Bucket: "bucket"}
		env := map[string]string{names.EnvHomeRegion: "cn-north-1", "HTTPS_PROXY": proxy.URL, "AWS_EC2_METADATA_DISABLED": "true"}
		s = &session{volume: v, network: access.NewNetwork(access.NewSettings(nil, env, v))}
		s.signIn = newSignIn(s.network, nil)
	})

	It("a token goes to STS in the cluster's region", func(ctx context.Context) {
		s.signIn.update(protocol.Credentials{WebIdentity: &protocol.WebIdentity{RoleARN: "role", Token: "token"}})
		Expect(s.signIn.Retrieve(ctx)).Error().To(HaveOccurred())
		Expect(hosts).To(Receive(Equal("sts.cn-north-1.amazonaws.com.cn:443")))
	})

	It("the search for the bucket starts in the cluster's region", func(ctx context.Context) {
		s.signIn.update(protocol.Credentials{Keys: &protocol.Keys{ID: "id", Secret: "secret"}})
		<-newProbe(s).start(ctx)
		Expect(hosts).To(Receive(Equal("bucket.s3.cn-north-1.amazonaws.com.cn:443")))
	})

	It("a missing identity is named with its fix", func(ctx context.Context) {
		s.signIn.update(protocol.Credentials{NodeRole: true})
		Expect(s.signIn.Retrieve(ctx)).Error().To(MatchError(And(ContainSubstring("spec.s3.credentialsSecret"), ContainSubstring("ROLEARN"))))
	})
})

var _ = Describe("The probe", func() {
	probeOf := func(ctx context.Context, region string, handler http.HandlerFunc) *probe {
		v := &volume.Volume{Bucket: "bucket", Region: region, PathStyle: true, Endpoint: testenv.StartServer("127.0.0.1", handler).URL}
		s := &session{volume: v, network: access.NewNetwork(access.NewSettings(nil, nil, v))}
		s.signIn = newSignIn(s.network, nil)
		s.signIn.update(protocol.Credentials{Keys: &protocol.Keys{ID: "id", Secret: "secret"}})
		p := newProbe(s)
		<-p.start(ctx)
		return p
	}

	It("corrects a guessed.bucket.Region(), and reports a named one", func(ctx context.Context) {
		elsewhere := func(w http.ResponseWriter, r *http.Request) {
			if !strings.Contains(r.Header.Get("Authorization"), "/eu-west-1/") {
				w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
				testenv.WriteS3Error(w, http.StatusMovedPermanently, "PermanentRedirect")
				return
			}
			_, _ = io.WriteString(w, "<ListBucketResult><Name>bucket</Name></ListBucketResult>")
		}
		guessed := probeOf(ctx, "", elsewhere)
		Expect(guessed.bucket.Region(), guessed.err).To(Equal("eu-west-1"))
		Expect(probeOf(ctx, "us-west-2", elsewhere).explain("")).To(MatchError(HaveSuffix("the mount option region=eu-west-1")))
	})

	It("does not take a web console for an empty bucket", func(ctx context.Context) {
		console := probeOf(ctx, "", func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "<html><body>Sign in</body></html>")
		})
		Expect(console.explain("")).To(MatchError(ContainSubstring("the store's S3 API")))
	})
})
