package testenv

import (
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	logf "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// APIServer is an etcd and a kube-apiserver with no controllers and no nodes.
// The embedded Environment has Config, Scheme and AddUser.
type APIServer struct {
	*envtest.Environment
	// Client is an administrator's client without a cache.
	Client client.WithWatch
}

// NewScheme returns a scheme with Kubernetes' types, CRDs and the project's types.
func NewScheme() *runtime.Scheme {
	GinkgoHelper()
	scheme := runtime.NewScheme()
	Expect(clientgoscheme.AddToScheme(scheme)).To(Succeed())
	Expect(apiextensionsv1.AddToScheme(scheme)).To(Succeed())
	Expect(v1alpha1.AddToScheme(scheme)).To(Succeed())
	Expect(snapshotv1.AddToScheme(scheme)).To(Succeed())
	return scheme
}

// StartAPIServer starts an API server with the project's CRDs, usually from BeforeSuite.
// Each option can change the environment before it starts.
func StartAPIServer(options ...func(*envtest.Environment)) *APIServer {
	GinkgoHelper()
	logf.SetLogger(zap.New(zap.WriteTo(GinkgoWriter), zap.UseDevMode(true)))
	env := &envtest.Environment{
		Scheme:                   NewScheme(),
		CRDDirectoryPaths:        []string{RepoPath("config", "crd", "bases")},
		CRDInstallOptions:        envtest.CRDInstallOptions{MaxTime: time.Minute},
		ErrorIfCRDPathMissing:    true,
		BinaryAssetsDirectory:    Program("envtest"),
		UseExistingCluster:       new(false),
		ControlPlaneStartTimeout: 3 * time.Minute,
		ControlPlaneStopTimeout:  2 * time.Minute,
	}
	// OpenShift has this plugin on, and it limits which owner references a role may set.
	env.ControlPlane.GetAPIServer().Configure().
		Append("enable-admission-plugins", "OwnerReferencesPermissionEnforcement")
	for _, option := range options {
		option(env)
	}
	config, err := env.Start()
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(env.Stop)

	admin, err := client.NewWithWatch(config, client.Options{Scheme: env.Scheme})
	Expect(err).NotTo(HaveOccurred())
	return &APIServer{Environment: env, Client: admin}
}
