package e2e

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// quickStartAsNobody returns a function that runs the quick start as a user who has only a copy of
// its files, kubectl and a kubeconfig.
func quickStartAsNobody() func(args ...string) framework.Result {
	GinkgoHelper()
	const nobody = 65534
	home := GinkgoT().TempDir()
	runIn(testenv.RepoPath(), "cp", "-r", "--parents", "hack/quickstart.sh", "examples/quickstart", "bin/mountpoint-operator", home)
	runIn(home, "cp", "--dereference", f.StatePath("bin", "kubectl"), "bin")
	Expect(os.WriteFile(filepath.Join(home, "kubeconfig"), []byte(f.Kubectl("config", "view", "--raw", "--flatten")), 0o600)).To(Succeed())
	runIn(home, "chown", "-R", "65534", ".")
	return func(args ...string) framework.Result {
		cmd := exec.Command(filepath.Join(home, "hack", "quickstart.sh"), args...)
		cmd.Dir = home
		cmd.Env = []string{"HOME=" + home, "PATH=" + home + "/bin:/usr/bin:/bin", "KUBECONFIG=" + home + "/kubeconfig", "ENGINE=" + string(framework.Engine())}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		return framework.RunCommand(cmd)
	}
}

var _ = Describe("The quick start", func() {
	It("changes nothing on a cluster that has the operator", func() {
		quickStart := quickStartAsNobody()
		for _, args := range [][]string{{"up", framework.NextImage}, {"down"}} {
			Expect(quickStart(args...)).To(And(HaveField("ExitCode", 1), HaveField("Stderr", ContainSubstring("nothing was changed"))))
		}
		Expect(f.Ready()).To(Succeed())
	})

	DescribeTable("writes to an S3 server in the cluster without root, can be run again, and removes all", framework.Bare, framework.Long, func(openShift bool) {
		if openShift {
			assignUIDsAsOpenShiftDoes()
		}
		image := GinkgoT().TempDir()
		runIn("", testenv.RepoPath("hack", "seaweedfs-image.sh"), image)
		f.LoadImage(image)
		quickStart := quickStartAsNobody()

		for range 2 {
			Expect(quickStart("up", framework.Image)).To(And(HaveField("ExitCode", 0), HaveField("Stdout", ContainSubstring("Hello from a bucket\n"))))
		}

		for _, name := range []string{framework.OperatorNamespace, "mountpoint-mounts", "mountpoint-quickstart"} {
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
			Expect(f.Refresh(namespace)).To(Succeed())
			Expect(namespace.Annotations).To(HaveKeyWithValue("openshift.io/node-selector", ""), name)
		}

		keys := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "mountpoint-quickstart", Name: "quickstart-keys"}}
		Expect(f.Refresh(keys)).To(Succeed())
		endpoint := "http://" + net.JoinHostPort(f.Kubectl("get", "pods", "-n", keys.Namespace, "-l", "app=s3", "-o", "jsonpath={.items[0].status.podIP}"), "8333")
		store := testenv.NewS3(endpoint, string(keys.Data["AWS_ACCESS_KEY_ID"]), string(keys.Data["AWS_SECRET_ACCESS_KEY"]))
		Expect(store.Buckets()).To(HaveLen(1))
		bucket := store.Buckets()[0]
		// rclone uploads a file after its close has returned.
		Eventually(store.Get).WithArguments(bucket, "data/hello.txt").Should(BeEquivalentTo("Hello from a bucket\n"))
		anonymous, err := http.Get(endpoint + "/" + bucket + "/data/hello.txt")
		Expect(err).NotTo(HaveOccurred())
		Expect(anonymous.Body.Close()).To(Succeed())
		Expect(anonymous.StatusCode).To(Equal(http.StatusForbidden))

		Expect(quickStart("down")).To(HaveField("ExitCode", 0))
		expectNothingInstalled()
		Expect(f.Kubectl("get", "persistentvolumes", "-o", "name")).To(BeEmpty())
	}, Entry("on Kubernetes", false), Entry("as on OpenShift, which refuses a pod that names its uid", true))
})
