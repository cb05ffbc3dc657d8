package framework

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// Addresses and keys, as hack/cluster/common.sh has them.
const (
	// HostIP is the address at which pods and the API server reach the test process.
	HostIP     = "10.77.0.1"
	S3Endpoint = "http://" + HostIP + ":8333"
	accessKey  = "local-access-key"
	secretKey  = "local-secret-key"
)

// ClusterOptions are kubelet settings. A zero value stands for Kubernetes' default.
type ClusterOptions struct {
	// KubeletDir must be under /var/lib.
	KubeletDir string
	// SyncFrequency bounds how long a changed Secret takes to reach a pod, and how often volumes are measured.
	SyncFrequency time.Duration
	// MaxRestartDelay bounds the back-off of a crashing container.
	MaxRestartDelay time.Duration
	// Guest makes Node2 an emulated machine, to which those settings do not apply. Of the helpers that
	// look into a node or its pods' processes and logs, only Node.Command and Node.Run work there.
	Guest bool
}

func (o ClusterOptions) environment() []string {
	text := func(d time.Duration) string {
		if d == 0 {
			return ""
		}
		return d.String()
	}
	guest := ""
	if o.Guest {
		guest = "node2"
	}
	return []string{"GUEST=" + guest, "KUBELET_DIR=" + o.KubeletDir, "MAX_PODS=", "SYNC_FREQUENCY=" + text(o.SyncFrequency), "MAX_RESTART_DELAY=" + text(o.MaxRestartDelay)}
}

// clusterState describes the running cluster.
type clusterState struct {
	options ClusterOptions
	// reusable is false when the next spec needs a new cluster.
	reusable bool
	// operator and spec are the default installation, as the API server stored it.
	operator appsv1.DeploymentSpec
	spec     v1alpha1.MountpointClusterSpec
}

// NewCluster replaces the cluster with an empty one that has those options, and gives the spec a
// new Namespace. It takes about 15 s, and the next spec gets a new cluster too.
func (f *Framework) NewCluster(options ClusterOptions) {
	GinkgoHelper()
	f.startCluster(options)
	f.spec.objects, f.spec.undo = nil, nil
	f.Namespace = f.NewNamespace()
}

// DiscardCluster gives the next spec a new cluster, for changes that the clean-up does not undo.
func (f *Framework) DiscardCluster() { f.cluster.reusable = false }

func (f *Framework) startCluster(options ClusterOptions) {
	GinkgoHelper()
	Expect(existingCluster()).To(BeFalse(), "this spec needs a cluster of its own; run it without EXISTING")
	By("starting a cluster")
	f.cluster = clusterState{options: options}
	if f.Client != nil {
		f.recorder.leaks = f.recorder.scan()
	}
	f.clusterScript("down")
	up := exec.Command(clusterScript(), "up")
	up.Env = append(append(os.Environ(), "CLUSTER_IN_THIS_NETWORK=1"), options.environment()...)
	mustRun(up)
	f.LoadImage(testenv.RepoPath("bin", "images", "workload"))
	image := cmp.Or(imageArchive(), testenv.RepoPath("bin", "images", "operator"))
	if testRelease() {
		image = releasedImageFolder()
	}
	loaded := f.LoadImage(image)
	Expect(loaded).NotTo(BeEmpty(), "%s holds no named image", image)
	for _, name := range []string{Image, NextImage} {
		if !slices.Contains(loaded, name) {
			f.TagImage(loaded[0], name)
		}
	}
	f.connect()
}

func (f *Framework) useExistingCluster() {
	GinkgoHelper()
	if f.Client == nil {
		f.LoadImage(testenv.RepoPath("bin", "images", "workload"))
		f.connect()
	}
}

func (f *Framework) connect() {
	GinkgoHelper()
	config, err := clientcmd.BuildConfigFromFlags("", f.Kubeconfig)
	Expect(err).NotTo(HaveOccurred())
	// Connections are cached by the CA's path, which a new cluster uses again.
	Expect(rest.LoadTLSFiles(config)).To(Succeed())
	config.CAFile, config.QPS = "", -1
	f.Config = config
	f.Client, err = client.NewWithWatch(config, client.Options{Scheme: testenv.NewScheme()})
	Expect(err).NotTo(HaveOccurred())
	f.Clientset, err = kubernetes.NewForConfig(config)
	Expect(err).NotTo(HaveOccurred())
}

// LoadImage loads an image archive into every node, and returns the names in it.
func (f *Framework) LoadImage(path string) []string {
	GinkgoHelper()
	// The lock keeps another run's hack/images.sh from writing meanwhile.
	return strings.Fields(mustRun(exec.Command("flock", "--shared", testenv.RepoPath("bin", "images", "lock"), clusterScript(), "load", path)))
}

// TagImage gives a loaded image another name, in full, such as "docker.io/library/busybox:latest".
func (f *Framework) TagImage(image, name string) {
	GinkgoHelper()
	f.clusterScript("tag", image, name)
}

// StatePath returns the path of a file in the cluster's state folder, such as log/audit.log,
// which has every request of a service account.
func (f *Framework) StatePath(elem ...string) string {
	return filepath.Join(append([]string{f.state}, elem...)...)
}

// Service is a program of the cluster that is started again when it ends.
type Service string

// Services of the control plane. A Node has more.
const (
	APIServer         Service = "apiserver"
	ControllerManager Service = "controller-manager"
	S3Server          Service = "s3"
)

// Kill ends a service with SIGKILL. It starts again a second later.
func (f *Framework) Kill(service Service) {
	GinkgoHelper()
	f.clusterScript("kill", string(service))
}

// Stop kills a service and keeps it down until Start, or the spec's end.
func (f *Framework) Stop(service Service) {
	GinkgoHelper()
	f.spec.undo = append(f.spec.undo, func() { f.Start(service) })
	f.clusterScript("stop", string(service))
}

// Start lets a stopped service start. It does not wait.
func (f *Framework) Start(service Service) {
	GinkgoHelper()
	f.clusterScript("start", string(service))
}

// WaitForAPIServer waits until the API server is ready.
func (f *Framework) WaitForAPIServer() {
	GinkgoHelper()
	Eventually(func() error {
		return f.Clientset.Discovery().RESTClient().Get().AbsPath("/readyz").Do(background).Error()
	}).WithTimeout(3 * Timeout).Should(Succeed())
}

func clusterScript() string { return testenv.RepoPath("hack", "cluster.sh") }

func (f *Framework) clusterScript(args ...string) string {
	GinkgoHelper()
	return mustRun(exec.Command(clusterScript(), args...))
}

// clusterProc returns the /proc of the cluster whose state is in that folder. It lists the
// cluster's processes alone.
func clusterProc(state string) (string, error) {
	text, err := os.ReadFile(filepath.Join(state, "pid"))
	if err != nil {
		return "", err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	return "/proc/" + strconv.Itoa(pid) + "/root/proc", err
}
