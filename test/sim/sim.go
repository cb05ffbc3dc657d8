// Package sim plays the parts that a bare API server lacks: nodes, the scheduler, the kubelet and
// the volume binder. Its helpers fail the spec on error, and are safe for concurrent use.
package sim

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// The defaults of a MountpointCluster, and the image that the controller is given.
const (
	DriverName     = "s3.csi.aws.com"
	MountNamespace = "mountpoint-mounts"
	Image          = "operator:1"
)

// WithoutControllers is an option of testenv.StartAPIServer. It turns off the admission plugins
// whose finalizers and taints only kube-controller-manager would remove.
func WithoutControllers(env *envtest.Environment) {
	env.ControlPlane.GetAPIServer().Configure().
		Set("disable-admission-plugins", "ServiceAccount,StorageObjectInUseProtection,TaintNodesByCondition")
}

// Cluster is an API server without controllers.
type Cluster struct{ client.Client }

// Add creates objects.
func (c Cluster) Add(objects ...client.Object) {
	GinkgoHelper()
	for _, object := range objects {
		Expect(c.Create(context.Background(), object)).To(Succeed())
	}
}

// Remove deletes an object at once, if it is there.
func (c Cluster) Remove(object client.Object) {
	GinkgoHelper()
	Expect(client.IgnoreNotFound(c.Delete(context.Background(), object, client.GracePeriodSeconds(0)))).To(Succeed())
}

// Refresh reads an object again, in place.
func (c Cluster) Refresh(object client.Object) error {
	return c.Get(context.Background(), client.ObjectKeyFromObject(object), object)
}

// Edit reads an object, calls change and writes it, again if another writer came between.
func (c Cluster) Edit(object client.Object, change func()) {
	GinkgoHelper()
	Expect(c.edit(object, change, func() error { return c.Update(context.Background(), object) })).To(Succeed())
}

// EditStatus is Edit for the status.
func (c Cluster) EditStatus(object client.Object, change func()) {
	GinkgoHelper()
	Expect(c.TryEditStatus(object, change)).To(Succeed())
}

// TryEditStatus is EditStatus for an object that may be gone.
func (c Cluster) TryEditStatus(object client.Object, change func()) error {
	return c.edit(object, change, func() error { return c.Status().Update(context.Background(), object) })
}

func (c Cluster) edit(object client.Object, change func(), write func() error) error {
	backoff := retry.DefaultRetry
	backoff.Steps = 50
	return retry.RetryOnConflict(backoff, func() error {
		if err := c.Refresh(object); err != nil {
			return err
		}
		change()
		return write()
	})
}

// Prepare makes the namespaces and priority classes that the operator would.
func (c Cluster) Prepare() {
	GinkgoHelper()
	restricted := map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}
	never := new(corev1.PreemptNever)
	c.Add(
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: names.DefaultNamespace}},
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: MountNamespace, Labels: restricted}},
		&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: names.PriorityClassMount}, Value: 2, PreemptionPolicy: never},
		&schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: names.PriorityClassSpare}, Value: 1, PreemptionPolicy: never},
	)
}

// NewMountpointCluster creates the MountpointCluster.
func (c Cluster) NewMountpointCluster(spec v1alpha1.MountpointClusterSpec) *v1alpha1.MountpointCluster {
	GinkgoHelper()
	cluster := &v1alpha1.MountpointCluster{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterName}, Spec: spec}
	c.Add(cluster)
	return cluster
}

// Node returns a Ready node, not created yet.
func Node(name string, taints ...corev1.Taint) *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelOSStable: "linux"}},
		Spec:       corev1.NodeSpec{Taints: taints},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
}

// Volume returns a PersistentVolume of the driver and its claim, both with that name and not created yet.
func Volume(namespace, name string) (*corev1.PersistentVolume, *corev1.PersistentVolumeClaim) {
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		AccessModes: modes, Capacity: size,
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
			Driver: DriverName, VolumeHandle: name, VolumeAttributes: map[string]string{"bucketName": "bucket"},
		}},
	}}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}, VolumeName: name,
	}}
	return pv, claim
}

// Bind creates the volume for a claim that exists, and marks the claim Bound.
func (c Cluster) Bind(pv *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) {
	GinkgoHelper()
	pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	c.Add(pv)
	claim.Status.Phase = corev1.ClaimBound
	Expect(c.Status().Update(context.Background(), claim)).To(Succeed())
}

// Pod returns a pod, not created yet, that mounts each claim at /<claim>. The node may be empty.
func Pod(namespace, name, node string, claims ...string) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       corev1.PodSpec{NodeName: node, Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
	for _, claim := range claims {
		AddVolume(pod, claim, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}})
	}
	return pod
}

// AddVolume mounts a volume at /<name> in the pod's first container.
func AddVolume(pod *corev1.Pod, name string, source corev1.VolumeSource) {
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: source})
	container := &pod.Spec.Containers[0]
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
}

// Schedule binds a pod to a node.
func (c Cluster) Schedule(pod *corev1.Pod, node string) error {
	binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: node}}
	return c.SubResource("binding").Create(context.Background(), pod, binding)
}

// Running is the status of a pod that has just started.
func Running() corev1.PodStatus {
	status := corev1.PodStatus{Phase: corev1.PodRunning}
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodReadyToStartContainers, corev1.PodReady} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
	}
	return status
}

// SetStatus replaces a pod's status.
func (c Cluster) SetStatus(pod *corev1.Pod, status corev1.PodStatus) {
	GinkgoHelper()
	c.EditStatus(pod, func() {
		status.QOSClass = pod.Status.QOSClass
		pod.Status = status
	})
}

// NewSpare starts a spare on a node, as its DaemonSet would.
func (c Cluster) NewSpare(cluster *v1alpha1.MountpointCluster, node string) *corev1.Pod {
	GinkgoHelper()
	template := mountpod.Builder{Cluster: &cluster.Spec, DefaultImage: Image}.SpareTemplate(&corev1.PodSpec{})
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.GenerateName, pod.Spec.NodeName = MountNamespace, names.Spare+"-", node
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "DaemonSet", Name: names.Spare, UID: "spares", Controller: new(true)}}
	c.Add(pod)
	c.SetStatus(pod, Running())
	return pod
}

// PluginPod returns a node's plugin pod, not created yet.
func PluginPod(node string) *corev1.Pod {
	pod := Pod(names.DefaultNamespace, names.Node+"-"+node, node)
	pod.Labels = names.ComponentNode.Labels()
	return pod
}

// PluginDaemonSet returns the node plugin's DaemonSet, not created yet.
func PluginDaemonSet() *appsv1.DaemonSet {
	pod := PluginPod("")
	pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	return &appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: names.Node}, Spec: appsv1.DaemonSetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: pod.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pod.Labels}, Spec: pod.Spec},
	}}
}

// CSINode returns a node's CSINode with the driver registered, not created yet.
func CSINode(node string) *storagev1.CSINode {
	return &storagev1.CSINode{
		ObjectMeta: metav1.ObjectMeta{Name: node},
		Spec:       storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: DriverName, NodeID: node}}},
	}
}

// StartPlugin gives a node a Ready plugin pod and registers the driver.
func (c Cluster) StartPlugin(node string) {
	GinkgoHelper()
	pod := PluginPod(node)
	c.Add(pod, CSINode(node))
	c.SetStatus(pod, Running())
}

// Events returns "Reason: message" for each event on an object.
func (c Cluster) Events(object client.Object) ([]string, error) {
	var events corev1.EventList
	err := c.List(context.Background(), &events, client.MatchingFields{"involvedObject.uid": string(object.GetUID())})
	var lines []string
	for _, event := range events.Items {
		for range max(event.Count, 1) {
			lines = append(lines, event.Reason+": "+event.Message)
		}
	}
	return lines, err
}

// Clear deletes every object of the examples' kinds, in the namespaces that the examples have.
func (c Cluster) Clear(examples ...client.Object) {
	GinkgoHelper()
	for _, example := range examples {
		Expect(c.DeleteAllOf(context.Background(), example, client.InNamespace(example.GetNamespace()), client.GracePeriodSeconds(0))).To(Succeed())
	}
}
