package credentials

import (
	"net/http"
	"os"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const tokens = `{"sts.amazonaws.com":{"token":"for-sts","expirationTimestamp":"2030-01-02T03:04:05Z"},"pods.eks.amazonaws.com":{"token":"for-agent"}}`

var _ = Describe("Keys", func() {
	secret := func(entries ...string) map[string][]byte {
		data := map[string][]byte{}
		for i := 0; i < len(entries); i += 2 {
			data[entries[i]] = []byte(entries[i+1])
		}
		return data
	}

	It("have either family of names, and any space around them", func() {
		want := &protocol.Keys{ID: "id", Secret: "hunter2", SessionToken: "token=="}
		Expect(Keys(secret("key_id", "id\n", "access_key", "hunter2\r\n", "session_token", " token=="))).To(Equal(want))
		Expect(Keys(secret("AWS_ACCESS_KEY_ID", "\ufeffid", "AWS_SECRET_ACCESS_KEY", "hunter2", "AWS_SESSION_TOKEN", "token=="))).To(Equal(want))
	})

	DescribeTable("are refused without their values", func(text string, entries ...string) {
		Expect(Keys(secret(entries...))).Error().To(MatchError(And(ContainSubstring(text), Not(ContainSubstring("hunter2")))))
	},
		Entry(nil, `only the entries ["password"]`, "password", "hunter2"),
		Entry(nil, "no access key id", "access_key", "hunter2"),
		Entry(nil, "no secret key", "key_id", "hunter2"),
		Entry(nil, "line break", "key_id", "id", "access_key", "hunter2\nmore"),
		Entry(nil, "differ", "key_id", "id", "access_key", "hunter2", "AWS_SECRET_ACCESS_KEY", "other"),
	)
})

var _ = Describe("Resolving", func() {
	var resolver *Resolver
	var env map[string]string
	var source v1alpha1.MountSource
	var request Request
	write := func(path, content string) {
		Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
		Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	}
	// project writes the driver's Secret as the kubelet does.
	project := func(id string) {
		dir := filepath.Join(resolver.SecretsDir, "aws-secret")
		write(filepath.Join(dir, ".."+id, "key_id"), id)
		write(filepath.Join(dir, ".."+id, "access_key"), "secret")
		Expect(os.Symlink(".."+id, filepath.Join(dir, "..new"))).To(Succeed())
		Expect(os.Rename(filepath.Join(dir, "..new"), filepath.Join(dir, "..data"))).To(Succeed())
	}
	resolve := func() (protocol.Credentials, error) { return resolver.Resolve(source, request) }

	BeforeEach(func() {
		dir := GinkgoT().TempDir()
		write(filepath.Join(dir, "token"), "driver-token\n")
		env = map[string]string{
			"AWS_ROLE_ARN": "driver-role", "AWS_WEB_IDENTITY_TOKEN_FILE": filepath.Join(dir, "token"),
			"AWS_CONTAINER_CREDENTIALS_FULL_URI": "http://agent", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": filepath.Join(dir, "token"),
			"AWS_REGION": "eu-west-1", "https_proxy": "proxy:1", "OTHER": "x",
		}
		resolver = &Resolver{SecretsDir: dir, CAFile: filepath.Join(dir, "ca"), TrustedCAFile: filepath.Join(dir, "trusted"), Getenv: func(name string) string { return env[name] }}
		source = v1alpha1.MountSource{Attributes: map[string]string{"bucketName": "bucket"}, S3: v1alpha1.S3Spec{CredentialsSecret: "aws-secret"}}
		request = Request{}
	})

	It("takes the driver's sources in AWS's order, and says which", func() {
		project("first")
		Expect(resolve()).To(Equal(protocol.Credentials{
			Description: "the driver's Secret aws-secret", Keys: &protocol.Keys{ID: "first", Secret: "secret"},
			Env: map[string]string{"AWS_REGION": "eu-west-1", "https_proxy": "proxy:1"},
		}))
		project("rotated")
		Expect(resolve()).To(HaveField("Keys.ID", "rotated"))
		source.S3.CredentialsSecret = ""
		Expect(resolve()).To(And(HaveField("WebIdentity", &protocol.WebIdentity{RoleARN: "driver-role", Token: "driver-token"}), HaveField("Container", BeNil())))
		delete(env, "AWS_ROLE_ARN")
		Expect(resolve()).To(HaveField("Container", &protocol.Container{URI: "http://agent", Token: "driver-token"}))
		delete(env, "AWS_CONTAINER_CREDENTIALS_FULL_URI")
		Expect(resolve()).To(And(HaveField("NodeRole", true), HaveField("Description", "the node's role")))
	})

	It("never falls back from a source that is named and incomplete", func() {
		Expect(resolve()).Error().To(MatchError(ContainSubstring("Secret aws-secret, which spec.s3.credentialsSecret names, is missing")))
		project("driver")
		source.SecretRef = &corev1.SecretReference{Namespace: "team", Name: "keys"}
		Expect(resolve()).Error().To(MatchError(ContainSubstring("Secret team/keys cannot be used")))
		source.Attributes["authenticationSource"], source.PodIdentity = "pod", &v1alpha1.PodIdentity{Namespace: "team", ServiceAccountName: "app"}
		Expect(resolve()).Error().To(MatchError(ContainSubstring("no token of service account team/app")))
		source = v1alpha1.MountSource{Attributes: map[string]string{"bucketName": "bucket"}}
		env["AWS_WEB_IDENTITY_TOKEN_FILE"] += ".missing"
		Expect(resolve()).Error().To(MatchError(ContainSubstring("no token in AWS_WEB_IDENTITY_TOKEN_FILE")))
	})

	It("takes a pod's token by its account's annotation, from either place", func() {
		source.Attributes["authenticationSource"], source.PodIdentity = "pod", &v1alpha1.PodIdentity{RoleARN: "pod-role"}
		request = Request{Secrets: map[string]string{TokensKey: tokens}, VolumeContext: map[string]string{TokensKey: "{}"}}
		Expect(resolve()).To(And(HaveField("WebIdentity", &protocol.WebIdentity{RoleARN: "pod-role", Token: "for-sts"}),
			HaveField("Expires", time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC))))
		source.PodIdentity.RoleARN, request = "", Request{VolumeContext: map[string]string{TokensKey: tokens}}
		Expect(resolve()).To(HaveField("Container", &protocol.Container{URI: podIdentityAgent, Token: "for-agent"}))
	})

	It("needs no credentials for unsigned requests", func() {
		source.MountOptions = []string{"no-sign-request"}
		Expect(resolve()).To(And(HaveField("Keys", BeNil()), HaveField("WebIdentity", BeNil()), HaveField("NodeRole", false)))
	})

	It("joins the CAs, and uses the driver's keys with a volume's CA only when asked to", func() {
		newCA := func() string {
			return string(testenv.StartServer("127.0.0.1", http.NotFoundHandler(), testenv.WithTLS()).CA)
		}
		clusters, volumes := newCA(), newCA()
		project("driver")
		source.S3.CABundle = &v1alpha1.CABundleReference{Name: "roots", Key: "ca.crt"}
		Expect(resolve()).Error().To(MatchError(ContainSubstring("ConfigMap roots")))
		write(resolver.CAFile, clusters)
		source.SecretRef, request.Secrets = &corev1.SecretReference{Name: "ca"}, map[string]string{CAKey: volumes, TokensKey: tokens}
		Expect(resolve()).Error().To(MatchError(ContainSubstring("authenticationSource: driver")))
		source.SecretRef.Namespace, source.Attributes[volume.AttributeTeam] = "team", "team"
		Expect(resolve()).Error().To(MatchError(And(ContainSubstring("Secret team/ca cannot be used"), Not(ContainSubstring("driver")))))
		delete(source.Attributes, volume.AttributeTeam)
		source.Attributes["authenticationSource"] = "driver"
		Expect(resolve()).To(And(HaveField("Keys.ID", "driver"), HaveField("CA", clusters+"\n"+volumes)))
		request.Secrets[CAKey] = "not PEM"
		Expect(resolve()).Error().To(MatchError(ContainSubstring("no PEM certificate")))
	})
})
