package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const readerRole = "arn:aws:iam::111122223333:role/reader"

func newUserKeys() framework.Keys {
	return framework.Keys{ID: "id-" + rand.String(12), Secret: "secret-" + rand.String(24)}
}

// seededBucket makes a bucket with the file that the workload "read" reads, and a user who has that bucket alone.
func seededBucket() (string, framework.Keys) {
	GinkgoHelper()
	bucket, keys := f.S3.NewBucket(), newUserKeys()
	f.S3.Put(bucket, "file", []byte("text"))
	f.SetS3User(bucket, bucket, keys)
	return bucket, keys
}

// reviewingExchange gives keys for the tokens of one service account, which the API server checks.
// lastPod is the pod of the last token that it took.
func reviewingExchange(keys framework.Keys, role, audience, namespace, account string) (exchange *testenv.TokenExchange, lastPod *atomic.Value) {
	lastPod = &atomic.Value{}
	reviews := f.Clientset.AuthenticationV1().TokenReviews()
	return &testenv.TokenExchange{AccessKey: keys.ID, SecretKey: keys.Secret, Lifetime: 30 * time.Second, Check: func(askedRole, token string) error {
		spec := authenticationv1.TokenReviewSpec{Token: token, Audiences: slices.DeleteFunc([]string{audience}, func(a string) bool { return a == "" })}
		review, err := reviews.Create(context.Background(), &authenticationv1.TokenReview{Spec: spec}, metav1.CreateOptions{})
		switch {
		case err != nil:
			return err
		case !review.Status.Authenticated:
			return errors.New("the token is not valid")
		case askedRole != role || review.Status.User.Username != "system:serviceaccount:"+namespace+":"+account:
			return fmt.Errorf("%s is not trusted", review.Status.User.Username)
		}
		lastPod.Store(review.Status.User.Extra["authentication.kubernetes.io/pod-name"][0])
		return nil
	}}, lastPod
}

func asAccount(name string) framework.PodOption {
	return func(pod *corev1.Pod) { pod.Spec.ServiceAccountName = name }
}

var _ = Describe("Credentials", func() {
	It("keep two tenants on one node apart", func() {
		type tenant struct {
			bucket string
			keys   framework.Keys
			secret *corev1.Secret
			pod    *corev1.Pod
		}
		tenants := make([]tenant, 2)
		for i, namespace := range []string{f.Namespace, f.NewNamespace()} {
			t := &tenants[i]
			t.bucket, t.keys = seededBucket()
			t.secret = f.KeySecret(namespace, "keys", t.keys.ID, t.keys.Secret)
			if i == 1 {
				t.secret.Data = map[string][]byte{"AWS_ACCESS_KEY_ID": []byte(t.keys.ID + "\n"), "AWS_SECRET_ACCESS_KEY": []byte(t.keys.Secret + "\n")}
			}
			f.Create(t.secret)
			volume := f.NewVolume(framework.WithBucket(t.bucket), framework.WithSecret(t.secret), framework.WithClaimIn(namespace))
			t.pod = f.CreatePod("user", framework.InNamespace(namespace), framework.OnNode(f.Node1), framework.Mount(volume))
		}
		mistaken := f.CreatePod("mistaken", framework.OnNode(f.Node1),
			framework.Mount(f.NewVolume(framework.WithBucket(tenants[1].bucket), framework.WithSecret(tenants[0].secret))))

		for i, t := range tenants {
			other := tenants[1-i]
			f.WaitRunning(t.pod, other.pod)
			f.Sh(t.pod, "echo -n text > /data/"+t.pod.Namespace)
			expectObjectText(t.bucket, t.pod.Namespace, "text")
			Expect(f.S3.List(other.bucket, "")).NotTo(ContainElement(t.pod.Namespace))
			Expect(f.MountOf(t.pod).Status.Identity).To(Equal("Secret " + t.pod.Namespace + "/keys"))
			Expect(f.MountPodOf(t.pod).UID).NotTo(Equal(f.MountPodOf(other.pod).UID))
			Expect(f.Sh(t.pod, "grep -c fuse /proc/mounts")).To(HavePrefix("1"))

			By("finding no key in the mount pod's environment or files")
			engine := f.EngineProcess(f.MountPodOf(t.pod))
			Expect(os.ReadFile(engine.Path("environ"))).NotTo(ContainSubstring("secret-"))
			grep := f.Node1.Command("grep", "-rqs", "-D", "skip", "secret-", "/var/lib/kubelet/pods/"+string(f.MountPodOf(t.pod).UID)+"/volumes")
			Expect(framework.RunCommand(grep).ExitCode).To(Equal(1))
		}
		f.WaitForEvent(mistaken, "AccessDenied")
		Expect(f.Refresh(mistaken)).To(Succeed())
		Expect(mistaken.Status.Phase).To(Equal(corev1.PodPending))
	})

	// rotate revokes a reader's keys as soon as requests carry the new ones.
	rotate := func(secretFor func(framework.Keys) *corev1.Secret, options func(*corev1.Secret) []framework.VolumeOption) {
		bucket, old := seededBucket()
		secret := secretFor(old)
		proxy := f.StartProxy()
		var lastSignature atomic.Value
		proxy.Intercept(recordHeader("Authorization", &lastSignature))
		volume := f.NewVolume(append(options(secret), framework.WithBucket(bucket), framework.WithEndpoint(proxy.URL))...)
		reader := f.StartPod("reader", framework.Mount(volume), framework.Workload("read"))
		f.WaitForProgress(reader)
		engine := f.EngineProcess(f.MountPodOf(reader))

		next := newUserKeys()
		f.SetS3User(bucket, bucket, old, next)
		f.Update(secret, func() { secret.Data = f.KeySecret("", "", next.ID, next.Secret).Data })
		framework.Within(3*time.Minute, "from a changed Secret to its use", func(g Gomega) {
			g.Expect(lastSignature.Load()).To(ContainSubstring(next.ID))
		})
		f.SetS3User(bucket, bucket, next)
		Eventually(func() error {
			_, err := testenv.NewS3(framework.S3Endpoint, old.ID, old.Secret).Get(bucket, "file")
			return err
		}).Should(MatchError(ContainSubstring("InvalidAccessKeyId")))

		requests := proxy.Requests()
		Eventually(proxy.Requests).Should(BeNumerically(">", requests+3))
		Expect(f.WaitForProgress(reader).Errors).To(BeZero())
		Expect(f.EngineProcess(f.MountPodOf(reader)).PID).To(Equal(engine.PID))
	}

	It("of a volume rotate under a running reader", func() {
		rotate(func(keys framework.Keys) *corev1.Secret {
			secret := f.KeySecret(f.Namespace, "keys", keys.ID, keys.Secret)
			f.Create(secret)
			return secret
		}, func(secret *corev1.Secret) []framework.VolumeOption {
			return []framework.VolumeOption{framework.WithSecret(secret)}
		})
	})

	It("of the driver rotate under a running reader", framework.Long, func() {
		rotate(func(keys framework.Keys) *corev1.Secret {
			secret := f.KeySecret(framework.OperatorNamespace, "rotating", keys.ID, keys.Secret)
			f.Create(secret)
			f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.S3.CredentialsSecret = secret.Name })
			return secret
		}, func(*corev1.Secret) []framework.VolumeOption { return nil })
	})

	It("come from a pod's own tokens over TLS with a private CA, outlive the first pod, and never fall back", func() {
		bucket, keys := seededBucket()
		webExchange, lastPod := reviewingExchange(keys, readerRole, names.AudienceSTS, f.Namespace, "web")
		agentExchange, _ := reviewingExchange(keys, "", names.AudiencePodIdentity, f.Namespace, "agent")
		sts, agent, store := f.StartServer(webExchange, testenv.WithTLS()), f.StartServer(agentExchange), f.StartProxy(testenv.WithTLS())
		f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.S3.ContainerCredentialsURI = agent.URL })

		role := map[string]string{"eks.amazonaws.com/role-arn": readerRole}
		ca := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "ca"}, Data: map[string][]byte{"ca.crt": slices.Concat(sts.CA, store.CA)}}
		f.Create(ca,
			&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "web", Annotations: role}},
			&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "untrusted", Annotations: role}},
			&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "agent"}})
		volume := f.NewVolume(framework.WithBucket(bucket), framework.WithEndpoint(store.URL), framework.WithSecret(ca),
			framework.WithAttribute("authenticationSource", "pod"), framework.WithAttribute("stsEndpoint", sts.URL))
		start := func(name, account string) *corev1.Pod {
			return f.CreatePod(name, framework.OnNode(f.Node1), asAccount(account), framework.Mount(volume), framework.Workload("read"))
		}
		first, associated, untrusted := start("first", "web"), start("associated", "agent"), start("untrusted", "untrusted")
		f.WaitRunning(first, associated)
		second := start("second", "web")
		f.WaitRunning(second)
		Expect(f.MountOf(second).Name).To(Equal(f.MountOf(first).Name))
		Expect(f.MountOf(second).Status.Identity).To(ContainSubstring(readerRole))
		Expect(f.MountOf(associated).Status.Identity).To(ContainSubstring("Pod Identity"))
		f.Sh(associated, "echo -n text > /data/written")
		expectObjectText(bucket, "written", "text")
		f.WaitForEvent(untrusted, ":untrusted is not trusted")

		f.Delete(first)
		granted := webExchange.Granted()
		Eventually(func(g Gomega) {
			g.Expect(webExchange.Granted()).To(BeNumerically(">", granted))
			g.Expect(lastPod.Load()).To(Equal(second.Name))
		}).Should(Succeed())
		Expect(f.WaitForProgress(second).Errors).To(BeZero())
		Expect(f.WaitForProgress(associated).Errors).To(BeZero())
		Expect(f.Refresh(untrusted)).To(Succeed())
		Expect(untrusted.Status.Phase).To(Equal(corev1.PodPending))
	})

	It("come from the driver's web identity, with the cluster's CA and STS endpoint", framework.Long, func() {
		bucket, keys := seededBucket()
		exchange, _ := reviewingExchange(keys, readerRole, "", framework.OperatorNamespace, names.Node)
		sts, store := f.StartServer(exchange, testenv.WithTLS()), f.StartProxy(testenv.WithTLS())
		f.Create(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Namespace: framework.OperatorNamespace, Name: "private-ca"},
			Data:       map[string]string{"roots.pem": string(sts.CA) + string(store.CA)},
		})
		f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) {
			spec.S3.CredentialsSecret, spec.S3.Endpoint, spec.S3.STSEndpoint = "", store.URL, sts.URL
			spec.S3.CABundle = &v1alpha1.CABundleReference{Name: "private-ca", Key: "roots.pem"}
			// On EKS a webhook sets these, for a token of its own.
			spec.Node.Env = append(spec.Node.Env, v1alpha1.EnvVar{Name: "AWS_ROLE_ARN", Value: readerRole},
				v1alpha1.EnvVar{Name: "AWS_WEB_IDENTITY_TOKEN_FILE", Value: "/var/run/secrets/kubernetes.io/serviceaccount/token"})
		})
		reader := f.StartPod("reader", framework.Mount(f.NewVolume(framework.WithBucket(bucket))), framework.Workload("read"))
		Expect(f.WaitForProgress(reader).Errors).To(BeZero())
		Expect(f.MountOf(reader).Status.Identity).To(ContainSubstring("the driver's service account as role " + readerRole))
	})
})

func recordHeader(name string, last *atomic.Value) testenv.Interceptor {
	return func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		last.Store(r.Header.Get(name))
		next.ServeHTTP(w, r)
	}
}
