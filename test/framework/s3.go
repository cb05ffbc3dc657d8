package framework

import (
	"encoding/json"
	"net/http"
	"os"
	"slices"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// StartProxy starts a fault proxy in front of S3, which pods reach at its URL. At the spec's end
// its fault is lifted, and it closes once the spec's mounts are gone.
func (f *Framework) StartProxy(options ...testenv.ServerOption) *testenv.Proxy {
	GinkgoHelper()
	return f.StartProxyTo(S3Endpoint, options...)
}

// StartProxyTo is StartProxy for another store, which may be on loopback.
func (f *Framework) StartProxyTo(target string, options ...testenv.ServerOption) *testenv.Proxy {
	GinkgoHelper()
	proxy := testenv.StartProxy(HostIP, target, append(options, f.closeAfterCleanUp())...)
	f.spec.proxies = append(f.spec.proxies, proxy)
	return proxy
}

// StartServer starts an HTTP server that pods reach at its URL.
func (f *Framework) StartServer(handler http.Handler, options ...testenv.ServerOption) *testenv.Server {
	GinkgoHelper()
	return testenv.StartServer(HostIP, handler, append(options, f.closeAfterCleanUp())...)
}

func (f *Framework) closeAfterCleanUp() testenv.ServerOption {
	return testenv.WithCloser(func(closeServer func() error) { f.spec.closeServers = append(f.spec.closeServers, closeServer) })
}

// KeySecret returns a Secret, not created yet, with keys under the names that AWS's driver uses.
// The secret key is registered for the scan.
func (f *Framework) KeySecret(namespace, name, keyID, key string) *corev1.Secret {
	GinkgoHelper()
	f.RegisterSecret(key)
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Data:       map[string][]byte{"key_id": []byte(keyID), "access_key": []byte(key)},
	}
}

// Keys are an S3 user's access key id and secret key.
type Keys struct {
	ID     string `json:"accessKey"`
	Secret string `json:"secretKey"`
}

// s3Config is SeaweedFS's s3.json.
type s3Config struct {
	Identities []s3Identity `json:"identities"`
}

type s3Identity struct {
	Name        string   `json:"name"`
	Credentials []Keys   `json:"credentials"`
	Actions     []string `json:"actions"`
}

// SetS3User gives an S3 user access to one bucket with exactly those keys, and waits until they
// work. Calling it again with other keys revokes the old ones. Give each spec's user a new name.
func (f *Framework) SetS3User(name, bucket string, keys ...Keys) {
	GinkgoHelper()
	path := f.StatePath("s3.json")
	text, err := os.ReadFile(path)
	Expect(err).NotTo(HaveOccurred())
	var config s3Config
	Expect(json.Unmarshal(text, &config)).To(Succeed())
	config.Identities = append(
		slices.DeleteFunc(config.Identities, func(identity s3Identity) bool { return identity.Name == name }),
		s3Identity{Name: name, Credentials: keys, Actions: []string{"Read:" + bucket, "Write:" + bucket, "List:" + bucket}})
	text, err = json.Marshal(config)
	Expect(err).NotTo(HaveOccurred())
	Expect(os.WriteFile(path, text, 0o600)).To(Succeed())
	f.clusterScript("kill", string(S3Server), "HUP")

	for _, key := range keys {
		f.RegisterSecret(key.Secret)
		user := testenv.NewS3(S3Endpoint, key.ID, key.Secret)
		Eventually(func() error {
			_, err := user.Client.ListObjectsV2(background, &s3.ListObjectsV2Input{Bucket: &bucket})
			return err
		}).Should(Succeed())
	}
}
