package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/controllers/provisioner"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

// provisioningIdle keeps a shell container up, and lets it stop at once.
const provisioningIdle = "trap exit TERM; sleep 3600 & wait"

// dynamicClaim returns a claim that is not created yet. With className "" it takes the default class.
func dynamicClaim(name, className string, mode corev1.PersistentVolumeAccessMode) *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}}
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{mode}
	claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	if className != "" {
		claim.Spec.StorageClassName = &className
	}
	return claim
}

func dynamicClass(name string, parameters map[string]string, options ...string) *storagev1.StorageClass {
	return &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: framework.DriverName, Parameters: parameters, MountOptions: options}
}

// provisionedVolume waits until a claim is bound, and returns its volume.
func provisionedVolume(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	GinkgoHelper()
	f.WaitBound(claim)
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName}}
	Expect(f.Refresh(pv)).To(Succeed())
	return pv
}

func provisionedFile(pv *corev1.PersistentVolume, file string) (bucket, key string) {
	return class.LocationOf(pv).Bucket, class.LocationOf(pv).MountPrefix() + file
}

var _ = Describe("Dynamic provisioning", Ordered, func() {
	var bucket string
	BeforeAll(func() {
		bucket = f.S3.NewBucket()
		f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) {
			spec.StorageClasses = []v1alpha1.StorageClassSpec{
				{Name: "s3", Bucket: bucket, Default: true},
				{Name: "s3-bucket"},
				{Name: "s3-late", Bucket: bucket, VolumeBindingMode: storagev1.VolumeBindingWaitForFirstConsumer},
				{Name: "s3-keep", Bucket: bucket, ReclaimPolicy: corev1.PersistentVolumeReclaimRetain},
			}
		})
	})

	It("gives each replica of a StatefulSet its own files, on either node, and deletes them with the claims", func(ctx SpecContext) {
		set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Name: "db"}, Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(3)), PodManagementPolicy: appsv1.ParallelPodManagement,
			Selector:             &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}},
			Template:             f.PodTemplate("db", framework.Shell(provisioningIdle), framework.NonRoot(), framework.OnNode(f.Node1)),
			UpdateStrategy:       appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
			VolumeClaimTemplates: []corev1.PersistentVolumeClaim{*dynamicClaim("data", "", corev1.ReadWriteOnce)},
			PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
				WhenDeleted: appsv1.DeletePersistentVolumeClaimRetentionPolicyType,
			},
		}}
		set.Spec.Template.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "data", MountPath: framework.DataDir}}
		f.Create(set)
		replicasOn := func(node *framework.Node) (pods []*corev1.Pod) {
			for i := range 3 {
				pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: fmt.Sprintf("db-%d", i)}}
				Eventually(func() bool { return f.Refresh(pod) == nil && pod.Spec.NodeName == node.Name && framework.IsReady(pod) }).Should(BeTrue(), pod.Name)
				pods = append(pods, pod)
			}
			return pods
		}
		for _, pod := range replicasOn(f.Node1) {
			Expect(f.Sh(pod, "ls -A /data")).To(BeEmpty())
			f.Sh(pod, fmt.Sprintf("echo %[1]s >/data/%[1]s", pod.Name))
		}

		By("moving the replicas")
		moved := f.PodTemplate("db", framework.OnNode(f.Node2)).Spec
		f.Update(set, func() {
			set.Spec.Template.Spec.NodeSelector, set.Spec.Template.Spec.Affinity = moved.NodeSelector, moved.Affinity
		})
		Eventually(func() bool { return f.Refresh(set) == nil && set.Status.ObservedGeneration == set.Generation }).Should(BeTrue())
		Expect(f.Client.DeleteAllOf(ctx, &corev1.Pod{}, client.InNamespace(f.Namespace))).To(Succeed())
		for _, pod := range replicasOn(f.Node2) {
			Expect(strings.Fields(f.Sh(pod, "ls -A /data; cat /data/*"))).To(Equal([]string{pod.Name, pod.Name}))
		}
		isMarker := func(key string) bool { return strings.HasSuffix(key, "/") }
		Expect(slices.DeleteFunc(f.S3.List(bucket, "pvc-"), isMarker)).To(HaveLen(3))

		f.Delete(set)
		Eventually(f.S3.List).WithArguments(bucket, "").Should(BeEmpty())
	})

	It("binds every kind of claim, lets any uid write, overwrite and delete, and resizes", func() {
		own := dynamicClaim("own", "s3-bucket", corev1.ReadWriteOncePod)
		late := dynamicClaim("late", "s3-late", corev1.ReadWriteMany)
		readOnly := dynamicClaim("read-only", "s3", corev1.ReadOnlyMany)
		f.Create(own, late, readOnly)
		ownVolume := provisionedVolume(own)
		Expect(provisionedVolume(readOnly).Spec.AccessModes).To(ConsistOf(corev1.ReadOnlyMany))
		f.WaitForEvent(late, "WaitForFirstConsumer")
		Expect(f.S3.List(bucket, ".mountpoint-operator/"+class.VolumeName(late.UID))).To(BeEmpty())

		ephemeral := corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{
			VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: dynamicClaim("", "s3", corev1.ReadWriteOnce).Spec},
		}}
		idle := framework.Shell(provisioningIdle)
		pods := []*corev1.Pod{
			f.CreatePod("own", idle, framework.MountClaim(own.Name), framework.NonRoot()),
			f.CreatePod("late", idle, framework.MountClaim(late.Name), framework.NonRoot(), framework.FSGroup(2000)),
			f.CreatePod("ephemeral", idle, framework.MountSource(ephemeral, corev1.VolumeMount{Name: "scratch", MountPath: framework.DataDir})),
		}
		f.WaitRunning(pods...)
		for _, pod := range pods {
			f.Sh(pod, "set -e; mkdir /data/d; echo 1 >/data/d/kept; echo 1 >/data/gone")
			// Mountpoint lets a file be opened again only once the kernel has told it of the close.
			Eventually(f.TrySh).WithArguments(pod, "echo 2 >/data/d/kept && rm /data/gone").Should(BeEmpty())
			Eventually(f.TrySh).WithArguments(pod, "ls -A /data; cat /data/d/kept").Should(WithTransform(strings.Fields, Equal([]string{"d", "2"})))
		}
		Eventually(f.S3.Get).WithArguments(provisionedFile(ownVolume, "d/kept")).Should(BeEquivalentTo("2\n"))

		By("resizing a claim that is in use")
		f.Update(own, func() { own.Spec.Resources.Requests[corev1.ResourceStorage] = resource.MustParse("5Ti") })
		Eventually(func() (string, error) {
			err := f.Refresh(own)
			return own.Status.Capacity.Storage().String(), err
		}).Should(Equal("5Ti"))
		Expect(own.Status.Conditions).To(BeEmpty())

		f.Delete(pods[0], pods[1], pods[2], own, late, readOnly)
		Eventually(f.Gone).WithArguments(ownVolume).Should(BeTrue())
		Expect(f.S3.Buckets()).NotTo(ContainElement(ownVolume.Name))
		Eventually(f.S3.List).WithArguments(bucket, "").Should(BeEmpty())
	})

	It("keeps a retained prefix, which a new claim can bind and later delete", func() {
		first := dynamicClaim("first", "s3-keep", corev1.ReadWriteMany)
		f.Create(first)
		pv := provisionedVolume(first)
		_, key := provisionedFile(pv, "file")
		f.S3.Put(bucket, key, []byte("kept"))
		f.Delete(first)
		Eventually(func() bool { return f.Refresh(pv) == nil && pv.Status.Phase == corev1.VolumeReleased }).Should(BeTrue())

		f.Kubectl("patch", "pv", pv.Name, "-p", `{"spec":{"claimRef":{"namespace":"`+f.Namespace+`","name":"second","uid":null,"resourceVersion":null}}}`)
		second := dynamicClaim("second", "s3-keep", corev1.ReadWriteMany)
		f.Create(second)
		Expect(provisionedVolume(second).Name).To(Equal(pv.Name))
		f.Update(pv, func() { pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete })
		Eventually(func() ([]string, error) {
			err := f.Refresh(pv)
			return pv.Finalizers, err
		}).Should(ContainElement(class.Finalizer))
		Expect(f.S3.Get(bucket, key)).To(BeEquivalentTo("kept"))
		f.Delete(second)
		Eventually(f.S3.List).WithArguments(bucket, "").Should(BeEmpty())
	})

	It("serves a claim made before its class with a tenant's keys, and reclaims once class and Secret have gone and the Secret is back", func() {
		claim := dynamicClaim("early", "tenant", corev1.ReadWriteOnce)
		block := dynamicClaim("block", "s3", corev1.ReadWriteOnce)
		block.Spec.VolumeMode = new(corev1.PersistentVolumeBlock)
		f.Create(claim, block)
		f.WaitForEvent(block, "ProvisioningFailed: volumeMode Block is not supported")
		f.WaitForEvent(claim, "not found")

		tenantBucket, keys := f.S3.NewBucket(), framework.Keys{ID: f.Namespace, Secret: "secret-of-" + f.Namespace}
		f.SetS3User(f.Namespace, tenantBucket, keys)
		secret := func() *corev1.Secret {
			return f.KeySecret(framework.OperatorNamespace, "s3-"+f.Namespace, keys.ID, keys.Secret)
		}
		tenant := dynamicClass("tenant", map[string]string{
			class.ParameterBucket:                 tenantBucket,
			"csi.storage.k8s.io/secret-name":      "s3-${pvc.namespace}",
			"csi.storage.k8s.io/secret-namespace": framework.OperatorNamespace,
		})
		first := secret()
		f.Create(first, tenant)
		pv := provisionedVolume(claim)
		writer := f.CreatePod("tenant", framework.Shell("echo text >/data/file"), framework.MountClaim(claim.Name), framework.Once())
		f.WaitSucceeded(writer)

		f.Delete(tenant, first)
		f.Delete(writer, claim)
		f.WaitForEvent(pv, "the Secret mountpoint-system/"+first.Name+" does not exist")
		Expect(f.S3.Get(provisionedFile(pv, "file"))).To(BeEquivalentTo("text\n"))
		f.Create(secret())
		Eventually(f.Gone).WithArguments(pv).Should(BeTrue())
		Expect(f.S3.List(tenantBucket, "")).To(BeEmpty())
	})

	It("finishes, or undoes, what a killed controller had begun", func(ctx SpecContext) {
		proxy := f.StartProxy()
		f.Create(dynamicClass("proxied", nil, "endpoint-url="+proxy.URL, "allow-delete", "allow-overwrite"))
		old, kept, dropped := dynamicClaim("old", "proxied", corev1.ReadWriteOnce), dynamicClaim("kept", "proxied", corev1.ReadWriteOnce), dynamicClaim("dropped", "proxied", corev1.ReadWriteOnce)
		f.Create(old)
		oldVolume := provisionedVolume(old)
		f.S3.Put(oldVolume.Name, "data/file", nil)

		By("holding back the answers to two CreateBuckets and a bulk delete")
		held := make(chan struct{}, 10)
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method == http.MethodGet {
				next.ServeHTTP(w, r)
				return
			}
			next.ServeHTTP(httptest.NewRecorder(), r)
			held <- struct{}{}
			<-r.Context().Done()
		})
		f.Delete(old)
		f.Create(kept, dropped)
		Eventually(held).Should(HaveLen(3))
		controllers, err := f.ComponentPods(names.ComponentController)
		Expect(err).NotTo(HaveOccurred())
		var processes []framework.Process
		for _, pod := range controllers {
			processes = append(processes, f.Process(&pod, names.Binary))
			processes[len(processes)-1].Signal(syscall.SIGSTOP)
		}
		f.Delete(dropped)
		Expect(f.S3.Buckets()).To(ContainElements(oldVolume.Name, class.VolumeName(kept.UID), class.VolumeName(dropped.UID)))
		proxy.Restore()
		for _, process := range processes {
			process.Signal(syscall.SIGKILL)
		}

		keptVolume := provisionedVolume(kept)
		Eventually(f.Gone).WithArguments(oldVolume).Should(BeTrue())
		Eventually(func() ([]corev1.ConfigMap, error) {
			var records corev1.ConfigMapList
			err := f.Client.List(ctx, &records, client.HasLabels{provisioner.LabelIntent})
			return records.Items, err
		}).Should(BeEmpty())
		Expect(f.S3.Buckets()).NotTo(ContainElement(BeElementOf(oldVolume.Name, class.VolumeName(dropped.UID))))
		Expect(strings.Fields(f.Kubectl("get", "pv", "-o", "name"))).To(ConsistOf("persistentvolume/" + keptVolume.Name))
		f.Delete(kept)
		Eventually(f.S3.Buckets).ShouldNot(ContainElement(keptVolume.Name))
	})
})
