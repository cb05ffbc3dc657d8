package provisioner

import (
	"cmp"
	"context"
	"strings"
	"testing"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/install/rights"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const (
	driverName = "s3.csi.aws.com"
	system     = names.DefaultNamespace
	tenantA    = "tenant-a"
	tenantB    = "tenant-b"
)

var (
	api    *testenv.APIServer
	admin  client.Client
	server *testenv.S3
	// proxy is the endpoint that the provisioner knows.
	proxy *testenv.Proxy
	// asController has the rights that the operator grants with secretsInAnyNamespace, and no more.
	asController *rest.Config

	// Each spec has a MountpointCluster, an event log and a controller of its own.
	cluster *v1alpha1.MountpointCluster
	events  *eventLog
	p       *provisioner
)

func TestProvisioner(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	RegisterFailHandler(Fail)
	suite, reporter := GinkgoConfiguration()
	suite.LabelFilter = cmp.Or(suite.LabelFilter, "!long")
	RunSpecs(t, "provisioner", suite, reporter)
}

var _ = BeforeSuite(func() {
	server = testenv.StartS3()
	// No controller runs here that would take the protecting finalizers off again.
	api = testenv.StartAPIServer(func(env *envtest.Environment) {
		env.ControlPlane.GetAPIServer().Configure().Append("disable-admission-plugins", "StorageObjectInUseProtection")
	})
	admin = api.Client
	proxy = testenv.StartProxy("127.0.0.1", server.Endpoint)
	for _, name := range []string{system, tenantA, tenantB} {
		create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"tenant": name}}})
	}
	create(keysSecret(system, "driver", server.AccessKey, server.SecretKey))

	user, err := api.AddUser(envtest.User{Name: names.Controller}, &rest.Config{QPS: -1})
	Expect(err).NotTo(HaveOccurred())
	asController = user.Config()
	meta := metav1.ObjectMeta{Name: names.Controller}
	subjects := []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: names.Controller}}
	create(&rbacv1.ClusterRole{ObjectMeta: meta, Rules: rights.Rules(names.ComponentController, rights.Cluster, rights.SecretsInAnyNamespace)})
	create(&rbacv1.ClusterRoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: meta.Name}})
	meta.Namespace = system
	create(&rbacv1.Role{ObjectMeta: meta, Rules: rights.Rules(names.ComponentController, rights.OperatorNamespace)})
	create(&rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}})
	// SeaweedFS holds back the first proof for some seconds after its start, which no spec should have to wait out.
	Expect(server.Client.PutObject(context.Background(), &awss3.PutObjectInput{
		Bucket: new(server.NewBucket()), Key: new("first"), Body: strings.NewReader("{}"), IfNoneMatch: new("*"),
	})).NotTo(BeNil())
	events = &eventLog{}
	Eventually(restart().unfinishedClaims, "30s").WithArguments(context.Background()).Should(BeEmpty())
})

var _ = BeforeEach(func() {
	proxy.Restore()
	cluster = create(&v1alpha1.MountpointCluster{
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterName},
		Spec:       v1alpha1.MountpointClusterSpec{S3: v1alpha1.S3Spec{Endpoint: proxy.URL, ForcePathStyle: true, CredentialsSecret: "driver"}},
	})
	events = &eventLog{}
	p = restart()
	DeferCleanup(func(ctx context.Context) {
		for _, pv := range volumes() {
			edit(&pv, func() { pv.Finalizers = nil })
		}
		for _, kind := range []client.Object{&v1alpha1.MountpointCluster{}, &v1alpha1.S3Mount{}, &corev1.PersistentVolume{}, &storagev1.StorageClass{}} {
			Expect(admin.DeleteAllOf(ctx, kind)).To(Succeed())
		}
		Expect(admin.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(system))).To(Succeed())
		Expect(admin.DeleteAllOf(ctx, &corev1.PersistentVolumeClaim{}, client.InNamespace(tenantA))).To(Succeed())
		Expect(admin.DeleteAllOf(ctx, &corev1.PersistentVolumeClaim{}, client.InNamespace(tenantB))).To(Succeed())
	})
})
