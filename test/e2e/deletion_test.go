package e2e

import (
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

var _ = Describe("Deleting the MountpointCluster", func() {
	// deletionOf watches for the end of one of our objects. Its result gives the revision at which
	// that happened, which orders objects of all kinds since one etcd holds them.
	deletionOf := func(ctx SpecContext, kind client.ObjectList, options ...client.ListOption) func() int {
		Expect(f.Client.List(ctx, kind, options...)).To(Succeed())
		Expect(kind).To(HaveField("Items", HaveLen(1)))
		fromNow := &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: kind.GetResourceVersion()}}
		watcher, err := f.Client.Watch(ctx, kind, append(options, fromNow)...)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(watcher.Stop)
		return func() int {
			var event watch.Event
			Eventually(watcher.ResultChan()).WithPolling(time.Millisecond).Should(Receive(&event, HaveField("Type", watch.Deleted)), "%T", kind)
			object, err := meta.Accessor(event.Object)
			Expect(err).NotTo(HaveOccurred())
			revision, err := strconv.Atoi(object.GetResourceVersion())
			Expect(err).NotTo(HaveOccurred())
			return revision
		}
	}

	It("waits, naming the pods that use a volume, then removes all that it made in reverse order", func(ctx SpecContext) {
		f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) {
			spec.StorageClasses = []v1alpha1.StorageClassSpec{{Name: "s3"}}
		})
		volume := f.NewVolume()
		pod := f.StartPod("holder", framework.Mount(volume))
		named := func(name string) client.ListOption { return client.MatchingFields{"metadata.name": name} }
		ours := client.MatchingLabels{names.LabelName: names.Binary}
		inOrder := []func() int{
			deletionOf(ctx, &storagev1.StorageClassList{}, ours),
			deletionOf(ctx, &admissionv1.ValidatingWebhookConfigurationList{}, ours),
			deletionOf(ctx, &corev1.NamespaceList{}, named(framework.MountNamespace)),
			deletionOf(ctx, &appsv1.DaemonSetList{}, named(names.Node)),
			deletionOf(ctx, &appsv1.DeploymentList{}, named(names.Controller)),
			deletionOf(ctx, &storagev1.CSIDriverList{}, ours),
			deletionOf(ctx, &v1alpha1.MountpointClusterList{}),
		}

		cluster := f.Cluster()
		Expect(f.Client.Delete(ctx, cluster)).To(Succeed())
		Eventually(f.Cluster).Should(HaveField("Status.Conditions", ContainElement(HaveField("Message", ContainSubstring(f.Namespace+"/holder")))))
		f.Sh(pod, "echo still served >/data/file")
		Expect(f.Cluster().TearingDown()).To(BeFalse())
		Expect(f.Kubectl("get", "storageclasses", "-o", "name")).To(ContainSubstring("/s3"))

		f.Delete(pod)
		previous := 0
		for i, deletion := range inOrder {
			revision := deletion()
			Expect(revision).To(BeNumerically(">", previous), "deletion %d came too early", i)
			previous = revision
		}

		notTheOperators, err := labels.Parse(names.LabelName + "=" + names.Binary + "," + names.LabelComponent + "!=" + string(names.ComponentOperator))
		Expect(err).NotTo(HaveOccurred())
		for _, kind := range []client.ObjectList{
			&corev1.PodList{}, &corev1.ServiceList{}, &corev1.ServiceAccountList{}, &corev1.SecretList{}, &corev1.ConfigMapList{},
			&rbacv1.RoleList{}, &rbacv1.RoleBindingList{}, &rbacv1.ClusterRoleList{}, &rbacv1.ClusterRoleBindingList{},
			&schedulingv1.PriorityClassList{}, &admissionv1.ValidatingAdmissionPolicyList{}, &v1alpha1.S3MountList{},
		} {
			Expect(f.Client.List(ctx, kind, client.MatchingLabelsSelector{Selector: notTheOperators})).To(Succeed())
			Expect(kind).To(HaveField("Items", BeEmpty()))
		}
		for _, node := range f.Nodes() {
			Expect(node.FUSEMounts()).To(BeEmpty())
			Expect(node.Path("/var/lib/kubelet/plugins/" + framework.DriverName)).NotTo(BeAnExistingFile())
		}
		Expect(f.S3.Get(volume.Bucket, "file")).To(BeEquivalentTo("still served\n"))
	})
})
