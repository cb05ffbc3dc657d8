// Package framework runs Ginkgo suites on the local cluster of hack/cluster.sh. Each Ginkgo process
// has a two-node cluster of its own with the operator installed. A spec may break anything: the
// framework puts it back. Helpers fail the spec on error, except those that return an error, which
// can be polled. docs/contributing.md has an overview.
package framework

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	logf "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// Timeout is how long helpers, and Eventually by default, wait.
const Timeout = 2 * time.Minute

const pollInterval = 200 * time.Millisecond

// Framework is a spec's view of its cluster. Its fields are set once a spec runs, not while
// Ginkgo builds the tree.
type Framework struct {
	// Client is an administrator's client without a cache. Clientset and Config have the same rights.
	Client    client.WithWatch
	Clientset *kubernetes.Clientset
	Config    *rest.Config
	// Kubeconfig is the path of the administrator's kubeconfig, and also the value of KUBECONFIG.
	Kubeconfig string
	// Binary is the path of mountpoint-operator.
	Binary string
	// S3 reaches the cluster's S3 server with the driver's keys.
	S3 *testenv.S3
	// Namespace is the spec's own. The specs of an Ordered container share one.
	Namespace string
	// Node1 and Node2 are the nodes.
	Node1, Node2 *Node

	defaults ClusterOptions
	state    string
	cluster  clusterState
	spec     specState
	recorder *recorder
}

// specState is what the clean-up after a spec must undo.
type specState struct {
	objects      []client.Object
	proxies      []*testenv.Proxy
	closeServers []func() error
	// undo runs first, so that nothing is frozen or down while workloads are removed.
	undo []func()
}

// New declares a suite's set-up and clean-up. Call it once, at the top level.
func New(defaults ClusterOptions) *Framework {
	f := &Framework{defaults: defaults, Binary: testenv.RepoPath("bin", "mountpoint-operator")}
	f.Node1, f.Node2 = &Node{Name: "node1", f: f}, &Node{Name: "node2", f: f}
	BeforeSuite(f.beforeSuite)
	BeforeEach(f.beforeSpec, OncePerOrdered)
	JustAfterEach(func() {
		if CurrentSpecReport().Failed() {
			f.dump()
		}
	})
	AfterSuite(func() {
		if f.recorder != nil {
			f.ExpectNoSecretLeaked()
		}
	})
	return f
}

// Run runs the suite's specs, less those for another engine.
func Run(t *testing.T, description string) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(Timeout)
	SetDefaultEventuallyPollingInterval(pollInterval)
	SetDefaultConsistentlyPollingInterval(pollInterval)
	logf.SetLogger(GinkgoLogr)

	suite, reporter := GinkgoConfiguration()
	if suite.LabelFilter != "" {
		suite.LabelFilter = "(" + suite.LabelFilter + ") && "
	}
	suite.LabelFilter += "(" + string(Engine()) + " || !(mountpoint || s3fs || rclone))"
	suite.FailFast = suite.FailFast || keepCluster()
	RunSpecs(t, description+" on "+string(Engine()), suite, reporter)
}

func (f *Framework) beforeSuite() {
	if imageArchive() == "" {
		Expect(Engines()).To(ContainElement(Engine()), "ENGINE must be s3fs or rclone, or mountpoint with mount-s3 on PATH or in MOUNT_S3")
	}
	if testRelease() {
		f.Binary = testenv.Program("released")
	}
	f.state = os.Getenv("CLUSTER_STATE")
	f.Kubeconfig = filepath.Join(f.state, "admin.kubeconfig")
	GinkgoT().Setenv("KUBECONFIG", f.Kubeconfig)
	GinkgoT().Setenv("KUBECACHEDIR", filepath.Join(f.state, "kube-cache"))
	GinkgoT().Setenv("PATH", filepath.Join(f.state, "bin")+":"+os.Getenv("PATH"))
	f.S3 = testenv.NewS3(S3Endpoint, accessKey, secretKey)
	f.recorder = startRecorder(f.state)
	f.RegisterSecret(secretKey)
}

func (f *Framework) beforeSpec() {
	f.spec = specState{}
	bare := slices.Contains(CurrentSpecReport().Labels(), bareLabel)
	switch {
	case existingCluster():
		f.useExistingCluster()
	case bare || !f.cluster.reusable:
		f.startCluster(f.defaults)
		if !bare {
			f.installDefault()
			f.cluster.reusable = true
		}
	}
	DeferCleanup(f.afterSpec)
	f.Namespace = f.NewNamespace()
}

// NewNamespace makes a further namespace for the spec, and returns its name once it can hold pods.
func (f *Framework) NewNamespace() string {
	GinkgoHelper()
	namespace := &corev1.Namespace{}
	namespace.GenerateName = specNamespacePrefix
	f.Create(namespace)
	Eventually(func() error {
		return f.Client.Get(context.Background(), client.ObjectKey{Namespace: namespace.Name, Name: "default"}, &corev1.ServiceAccount{})
	}).WithPolling(20 * time.Millisecond).Should(Succeed())
	return namespace.Name
}

const specNamespacePrefix = "e2e-"
