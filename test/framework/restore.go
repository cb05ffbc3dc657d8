package framework

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// restoreTimeout is how long putting a cluster back may take before a new one is the quicker way.
const restoreTimeout = 75 * time.Second

func (f *Framework) afterSpec() {
	// Servers close last, since mounts may still upload through them.
	defer func() {
		for _, closeServer := range f.spec.closeServers {
			_ = closeServer()
		}
	}()
	if keepCluster() && CurrentSpecReport().Failed() || !f.cluster.reusable && !existingCluster() {
		return
	}
	f.cluster.reusable = false
	for _, proxy := range f.spec.proxies {
		proxy.Restore()
	}
	for _, undo := range slices.Backward(f.spec.undo) {
		undo()
	}
	if existingCluster() {
		Eventually(f.removeSpecObjects).Should(Succeed())
		return
	}
	err := f.restore()
	for deadline := time.Now().Add(restoreTimeout); err != nil && time.Now().Before(deadline); err = f.restore() {
		time.Sleep(pollInterval)
	}
	if err != nil {
		AddReportEntry("the cluster could not be put back, so it is replaced", err.Error())
	}
	f.cluster.reusable = err == nil
}

// restore takes one step towards the default installation, and returns what still differs.
func (f *Framework) restore() error {
	// Workloads need a working driver to go, so both are seen to at once.
	if err := errors.Join(f.restoreNodes(), f.restoreOperator(), f.restoreSecret(), f.restoreSpec(), f.removeSpecObjects()); err != nil {
		return err
	}
	if err := f.removeVolumes(); err != nil {
		return err
	}
	if err := errors.Join(f.MarkLossesSeen(), f.noMounts(), f.Ready()); err != nil {
		return err
	}
	return f.restoreSpares()
}

// restoreSpares replaces those that have restarted, as one does whose kubelet is killed while it starts.
// The next spec would find that restart on its mount pod.
func (f *Framework) restoreSpares() error {
	spares, err := f.ComponentPods(names.ComponentMounter)
	for _, spare := range spares {
		if restartsOf(&spare) > 0 {
			return restored("a spare", f.deleteIfThere(&spare))
		}
	}
	return err
}

// MarkLossesSeen lets the S3Mounts go that stay only to report a loss.
func (f *Framework) MarkLossesSeen() error {
	mounts, err := f.Mounts()
	seen := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.AnnotationLossesSeen, time.Now().Format(time.RFC3339))
	for _, mount := range mounts {
		if len(mount.Status.Losses) > 0 {
			err = errors.Join(err, client.IgnoreNotFound(f.Client.Patch(background, &mount, client.RawPatch(types.MergePatchType, seen))))
		}
	}
	return err
}

func (f *Framework) noMounts() error {
	mounts, mountsErr := f.Mounts()
	pods, podsErr := f.MountPods()
	if len(mounts)+len(pods) > 0 {
		return fmt.Errorf("%d S3Mounts and %d mount pods are left", len(mounts), len(pods))
	}
	return errors.Join(mountsErr, podsErr)
}

// restored reports a write as a difference, so that its effects are looked at in another step.
func restored(what string, err error) error {
	return errors.Join(fmt.Errorf("%s was just put back", what), err)
}

func (f *Framework) restoreNodes() error {
	var errs []error
	for _, n := range f.Nodes() {
		node := n.Object()
		if err := f.Refresh(node); apierrors.IsNotFound(err) {
			// A kubelet registers its Node only when it starts.
			n.RestartKubelet()
			errs = append(errs, err)
		} else if err != nil {
			errs = append(errs, err)
		} else if clean := cleanNode(node); !equality.Semantic.DeepEqual(clean, node) {
			errs = append(errs, restored(n.Name, f.Client.Update(background, clean)))
		} else if len(node.Spec.Taints) > 0 {
			errs = append(errs, fmt.Errorf("%s has the taint %s", n.Name, node.Spec.Taints[0].Key))
		}
	}
	return errors.Join(errs...)
}

// cleanNode returns a node without the labels, taints and cordon that a spec may have given it.
func cleanNode(node *corev1.Node) *corev1.Node {
	clean := node.DeepCopy()
	clean.Spec.Unschedulable = false
	clean.Spec.Taints = slices.DeleteFunc(clean.Spec.Taints, func(taint corev1.Taint) bool {
		return !strings.HasPrefix(taint.Key, "node.kubernetes.io/") && taint.Key != names.TaintNotReady
	})
	for key := range clean.Labels {
		if !strings.HasPrefix(strings.TrimPrefix(key, "beta."), "kubernetes.io/") {
			delete(clean.Labels, key)
		}
	}
	return clean
}

func (f *Framework) restoreOperator() error {
	operator := operatorDeployment()
	if err := f.Refresh(operator); err != nil || equality.Semantic.DeepEqual(operator.Spec, f.cluster.operator) {
		return err
	}
	operator.Spec = *f.cluster.operator.DeepCopy()
	return restored("the operator", f.Client.Update(background, operator))
}

func (f *Framework) restoreSecret() error {
	want, got := f.DriverSecret(OperatorNamespace), f.DriverSecret(OperatorNamespace)
	switch err := f.Refresh(got); {
	case apierrors.IsNotFound(err):
		if err := f.Client.Create(background, want); err != nil {
			return err
		}
	case err != nil || equality.Semantic.DeepEqual(got.Data, want.Data):
		return err
	default:
		if err := f.Client.Update(background, want); err != nil {
			return err
		}
	}
	// Running pods would see the old keys until the kubelet's next sync.
	restart := func(component names.Component) error {
		return f.Client.DeleteAllOf(background, &corev1.Pod{}, client.InNamespace(OperatorNamespace), client.MatchingLabels(component.Labels()))
	}
	return restored("the driver's Secret", errors.Join(restart(names.ComponentNode), restart(names.ComponentController)))
}

func (f *Framework) restoreSpec() error {
	cluster := f.DefaultCluster()
	switch err := f.Refresh(cluster); {
	case apierrors.IsNotFound(err):
		return restored("the MountpointCluster", f.Client.Create(background, cluster))
	case err != nil:
		return err
	case cluster.DeletionTimestamp != nil:
		return errors.New("the MountpointCluster is being deleted")
	case equality.Semantic.DeepEqual(cluster.Spec, f.cluster.spec):
		return nil
	}
	cluster.Spec = *f.cluster.spec.DeepCopy()
	err := f.Client.Update(background, cluster)
	if apierrors.IsInvalid(err) { // An immutable field differs.
		err = f.Client.Delete(background, cluster)
	}
	return restored("the MountpointCluster's spec", err)
}

// removeSpecObjects removes the specs' workloads, and then what Create made.
func (f *Framework) removeSpecObjects() error {
	if err := f.removeWorkloads(); err != nil {
		return err
	}
	for len(f.spec.objects) > 0 {
		last := len(f.spec.objects) - 1
		if err := f.deleteIfThere(f.spec.objects[last]); err != nil {
			return err
		}
		f.spec.objects = f.spec.objects[:last]
	}
	return nil
}

// removeWorkloads deletes pods and claims itself, as the namespace controller takes 5 s to begin.
func (f *Framework) removeWorkloads() error {
	var pods corev1.PodList
	var claims corev1.PersistentVolumeClaimList
	if err := errors.Join(f.Client.List(background, &pods), f.Client.List(background, &claims)); err != nil {
		return err
	}
	namespaces := []string{}
	for _, pod := range pods.Items {
		namespaces = append(namespaces, pod.Namespace)
	}
	for _, claim := range claims.Items {
		namespaces = append(namespaces, claim.Namespace)
	}
	slices.Sort(namespaces)
	var errs []error
	for _, namespace := range slices.Compact(namespaces) {
		if existingCluster() && !strings.HasPrefix(namespace, specNamespacePrefix) || namespace == OperatorNamespace || namespace == MountNamespace {
			continue
		}
		errs = append(errs, fmt.Errorf("namespace %s has pods or claims", namespace))
		for _, kind := range []client.Object{&appsv1.Deployment{}, &appsv1.ReplicaSet{}, &appsv1.StatefulSet{}, &appsv1.DaemonSet{},
			&batchv1.Job{}, &corev1.Pod{}, &corev1.PersistentVolumeClaim{}} {
			errs = append(errs, f.Client.DeleteAllOf(background, kind, client.InNamespace(namespace),
				client.GracePeriodSeconds(1), client.PropagationPolicy(metav1.DeletePropagationBackground)))
		}
	}
	return errors.Join(errs...)
}

// removeVolumes deletes every PersistentVolume, whether or not it can be reclaimed, and the
// StorageClasses that the operator did not make.
func (f *Framework) removeVolumes() error {
	var volumes corev1.PersistentVolumeList
	var classes storagev1.StorageClassList
	errs := []error{f.Client.List(background, &volumes), f.Client.List(background, &classes)}
	noFinalizers := client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))
	for _, volume := range volumes.Items {
		errs = append(errs, f.deleteIfThere(&volume), client.IgnoreNotFound(f.Client.Patch(background, &volume, noFinalizers)))
	}
	for _, class := range classes.Items {
		if class.Labels[names.LabelName] != names.Binary {
			errs = append(errs, f.deleteIfThere(&class))
		}
	}
	return errors.Join(errs...)
}
