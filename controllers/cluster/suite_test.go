package cluster

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/install/manifests"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const (
	home       = "storage-ops" // Not the default, so that a hard-coded namespace shows.
	mountsHome = "mountpoint-mounts"
	driverName = "s3.csi.aws.com"
	ownImage   = "registry.test/operator:1"
)

var (
	ctx    = context.Background()
	server *testenv.APIServer
	admin  client.WithWatch
)

func TestCluster(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(time.Minute)
	SetDefaultEventuallyPollingInterval(20 * time.Millisecond)
	RunSpecs(t, "MountpointCluster reconciler")
}

var _ = BeforeSuite(func() {
	server = testenv.StartAPIServer()
	admin = server.Client
	installation, err := manifests.Objects(manifests.Options{Image: ownImage, Namespace: home})
	Expect(err).NotTo(HaveOccurred())
	for _, object := range installation {
		Expect(admin.Create(ctx, object)).To(Succeed())
	}
	Eventually(func() error { return newOperator().Live.List(ctx, &corev1.SecretList{}, client.InNamespace(home)) }).Should(Succeed())
})

// as returns the configuration of a service account in the operator's namespace.
func as(account string) *rest.Config {
	config := rest.CopyConfig(server.Config)
	config.Impersonate.UserName = userName(home, account)
	return config
}

func clientFor(config *rest.Config) client.Client {
	GinkgoHelper()
	c, err := client.New(config, client.Options{Scheme: server.Scheme, Mapper: admin.RESTMapper()})
	Expect(err).NotTo(HaveOccurred())
	return c
}

// operator is a reconciler with just the rights that config/ gives it, whose requests are recorded.
type operator struct {
	*Reconciler
	clock    *clocktesting.FakeClock
	recorder *events.FakeRecorder
	config   *rest.Config

	mutex  sync.Mutex
	writes []string
	// fault can fail a write, given as "METHOD path".
	fault func(write string) error
}

type transport func(*http.Request) (*http.Response, error)

func (t transport) RoundTrip(request *http.Request) (*http.Response, error) { return t(request) }

func newOperator() *operator {
	o := &operator{clock: clocktesting.NewFakeClock(time.Now()), recorder: events.NewFakeRecorder(1000), config: as(names.Operator)}
	o.config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return transport(func(request *http.Request) (*http.Response, error) {
			if err := o.record(request); err != nil {
				return nil, err
			}
			return next.RoundTrip(request)
		})
	})
	c := clientFor(o.config)
	o.Reconciler = &Reconciler{Config: Config{Namespace: home, Image: ownImage}, Client: c, Live: c, Events: o.recorder, Clock: o.clock}
	return o
}

func (o *operator) record(request *http.Request) error {
	if request.Method == http.MethodGet {
		return nil
	}
	o.mutex.Lock()
	defer o.mutex.Unlock()
	write := request.Method + " " + request.URL.Path
	if o.fault != nil {
		if err := o.fault(write); err != nil {
			return err
		}
	}
	o.writes = append(o.writes, write)
	return nil
}

// takeWrites returns the writes since it was last called.
func (o *operator) takeWrites() []string {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	writes := o.writes
	o.writes = nil
	return writes
}

func (o *operator) takeEvents() []string {
	var all []string
	for len(o.recorder.Events) > 0 {
		all = append(all, <-o.recorder.Events)
	}
	return all
}

func (o *operator) try() (reconcile.Result, error) {
	return o.Reconcile(ctx, reconcile.Request{NamespacedName: client.ObjectKey{Name: v1alpha1.ClusterName}})
}

// reconcile makes a pass, late enough after the last for any change of status to be written.
func (o *operator) reconcile() reconcile.Result {
	GinkgoHelper()
	o.clock.Step(statusInterval)
	result, err := o.try()
	Expect(err).NotTo(HaveOccurred())
	return result
}

// finishTeardown makes passes until the MountpointCluster is gone.
func (o *operator) finishTeardown() {
	GinkgoHelper()
	Eventually(func() error {
		o.reconcile()
		finalizeNamespace()
		if cluster := theCluster(); exists(cluster) {
			return errors.New(condition(v1alpha1.ConditionReady).Message)
		}
		return nil
	}).WithPolling(time.Millisecond).Should(Succeed())
}

func theCluster() *v1alpha1.MountpointCluster {
	return &v1alpha1.MountpointCluster{ObjectMeta: named("", v1alpha1.ClusterName)}
}

// install creates the MountpointCluster and makes the first pass. After the spec it is torn down,
// and nothing of ours may be left.
func (o *operator) install(spec v1alpha1.MountpointClusterSpec) {
	GinkgoHelper()
	cluster := theCluster()
	cluster.Spec = spec
	Expect(admin.Create(ctx, cluster)).To(Succeed())
	DeferCleanup(func() {
		if exists(cluster) {
			force()
			Expect(admin.Delete(ctx, cluster)).To(Succeed())
			cleaner := newOperator()
			cleaner.Config = o.Config
			cleaner.finishTeardown()
		}
		finalizeNamespace()
		Expect(madeObjects()).To(BeEmpty())
	})
	o.reconcile()
}

func force() {
	GinkgoHelper()
	edit(theCluster(), func(cluster *v1alpha1.MountpointCluster) {
		metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, names.AnnotationForceTeardown, "true")
	})
}

// finalizeNamespace stands in for the namespace controller.
func finalizeNamespace() {
	GinkgoHelper()
	if namespace := (&corev1.Namespace{ObjectMeta: named("", mountsHome)}); exists(namespace) && namespace.DeletionTimestamp != nil {
		namespace.Spec.Finalizers = nil
		Expect(admin.SubResource("finalize").Update(ctx, namespace)).To(Succeed())
	}
}

// madeObjects returns all that has a unit's label.
func madeObjects() []client.Object {
	GinkgoHelper()
	var all []client.Object
	for _, list := range []client.ObjectList{
		&storagev1.CSIDriverList{}, &storagev1.StorageClassList{}, &appsv1.DeploymentList{}, &appsv1.DaemonSetList{},
		&corev1.NamespaceList{}, &corev1.ServiceAccountList{}, &corev1.ServiceList{}, &corev1.SecretList{}, &corev1.ConfigMapList{},
		&rbacv1.ClusterRoleList{}, &rbacv1.ClusterRoleBindingList{}, &rbacv1.RoleList{}, &rbacv1.RoleBindingList{},
		&policyv1.PodDisruptionBudgetList{}, &networkingv1.NetworkPolicyList{}, &schedulingv1.PriorityClassList{},
		&admissionv1.ValidatingAdmissionPolicyList{}, &admissionv1.ValidatingAdmissionPolicyBindingList{}, &admissionv1.ValidatingWebhookConfigurationList{},
	} {
		Expect(admin.List(ctx, list, client.HasLabels{names.LabelUnit})).To(Succeed())
		Expect(meta.EachListItem(list, func(item runtime.Object) error {
			all = append(all, item.(client.Object))
			return nil
		})).To(Succeed())
	}
	return all
}

func named(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name}
}

// exists reads the object afresh, if it is there.
func exists(object client.Object) bool {
	GinkgoHelper()
	stored, err := fetch(ctx, admin, object)
	Expect(err).NotTo(HaveOccurred())
	if stored != nil {
		overwrite(object, stored)
	}
	return stored != nil
}

func get[T client.Object](object T) T {
	GinkgoHelper()
	Expect(exists(object)).To(BeTrue(), "%T %s does not exist", object, object.GetName())
	return object
}

func edit[T client.Object](object T, change func(T)) {
	GinkgoHelper()
	Eventually(func() bool {
		change(get(object))
		err := admin.Update(ctx, object)
		Expect(err == nil || apierrors.IsConflict(err)).To(BeTrue(), "%v", err)
		return err == nil
	}).Should(BeTrue())
}

func editStatus[T client.Object](object T, change func(T)) {
	GinkgoHelper()
	change(get(object))
	Expect(admin.Status().Update(ctx, object)).To(Succeed())
}

func editSpec(change func(*v1alpha1.MountpointClusterSpec)) {
	GinkgoHelper()
	edit(theCluster(), func(cluster *v1alpha1.MountpointCluster) { change(&cluster.Spec) })
}

// create makes an object that goes after the spec, whatever finalizers it has.
func create[T client.Object](object T) T {
	GinkgoHelper()
	Expect(admin.Create(ctx, object)).To(Succeed())
	DeferCleanup(func() { discard(object) })
	return object
}

func discard(object client.Object) {
	GinkgoHelper()
	Expect(client.IgnoreNotFound(admin.Delete(ctx, object, client.GracePeriodSeconds(0)))).To(Succeed())
	if exists(object) && len(object.GetFinalizers()) > 0 {
		edit(object, func(object client.Object) { object.SetFinalizers(nil) })
	}
}

// condition returns one with no status if the MountpointCluster has none of the type.
func condition(conditionType string) metav1.Condition {
	GinkgoHelper()
	if found := meta.FindStatusCondition(get(theCluster()).Status.Conditions, conditionType); found != nil {
		return *found
	}
	return metav1.Condition{}
}

func expectCondition(conditionType string, status metav1.ConditionStatus, reason string, words ...string) {
	GinkgoHelper()
	found := condition(conditionType)
	Expect(string(found.Status)+" "+found.Reason).To(Equal(string(status)+" "+reason), "%s: %s", conditionType, found.Message)
	for _, word := range words {
		Expect(found.Message).To(ContainSubstring(word))
	}
}

func expectNoCondition(conditionType string) {
	GinkgoHelper()
	Expect(condition(conditionType)).To(BeZero())
}

func matching(writes []string, part string) []string {
	var found []string
	for _, write := range writes {
		if strings.Contains(write, part) {
			found = append(found, write)
		}
	}
	return found
}
