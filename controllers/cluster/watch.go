package cluster

import (
	"context"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// watched is a kind that the operator caches, and whose changes start a pass.
type watched struct {
	object client.Object
	cache.ByObject
	// delay gathers the changes of a kind that has many objects into one pass.
	delay time.Duration
}

// watches lists all that is cached. Nothing in it grows with the number of other people's pods.
func watches(namespace string) ([]watched, error) {
	made, err := labels.Parse(names.LabelUnit)
	if err != nil {
		return nil, err
	}
	home := func() map[string]cache.Config { return map[string]cache.Config{namespace: {}} }
	const soon, later = 200 * time.Millisecond, time.Second
	// Volumes and mounts are mostly just counted, and come and go all day on a busy cluster.
	const counted = 5 * time.Second
	all := []watched{
		{object: &v1alpha1.MountpointCluster{}},
		// Other people's too, since one of them may hold a name that we want.
		{object: &storagev1.CSIDriver{}},
		{object: &storagev1.StorageClass{}},
		// The spec names some of these. Their contents are read from the API server.
		{object: &corev1.Secret{}, ByObject: cache.ByObject{Namespaces: home(), Transform: trim}},
		{object: &corev1.ConfigMap{}, ByObject: cache.ByObject{Namespaces: home(), Transform: trim}, delay: later},
		{object: &corev1.Pod{}, delay: soon, ByObject: cache.ByObject{
			Namespaces: home(), Label: labels.SelectorFromSet(labels.Set{names.LabelName: names.Binary}), Transform: trim,
		}},
		{object: &corev1.Node{}, ByObject: cache.ByObject{Transform: trim}, delay: soon},
		{object: &storagev1.CSINode{}, ByObject: cache.ByObject{Transform: trim}, delay: soon},
		{object: &corev1.PersistentVolume{}, ByObject: cache.ByObject{Transform: trim}, delay: counted},
		{object: &v1alpha1.S3Mount{}, ByObject: cache.ByObject{Transform: trim}, delay: counted},
		{object: &appsv1.DaemonSet{}, ByObject: cache.ByObject{Label: made}, delay: soon},
	}
	for _, object := range []client.Object{&appsv1.Deployment{}, &corev1.Service{}, &policyv1.PodDisruptionBudget{}} {
		all = append(all, watched{object: object, ByObject: cache.ByObject{Namespaces: home(), Label: made}})
	}
	for _, object := range []client.Object{
		&corev1.Namespace{}, &corev1.ServiceAccount{}, &networkingv1.NetworkPolicy{}, &schedulingv1.PriorityClass{},
		&rbacv1.ClusterRole{}, &rbacv1.ClusterRoleBinding{}, &rbacv1.Role{}, &rbacv1.RoleBinding{},
		&admissionv1.ValidatingAdmissionPolicy{}, &admissionv1.ValidatingAdmissionPolicyBinding{}, &admissionv1.ValidatingWebhookConfiguration{},
	} {
		all = append(all, watched{object: object, ByObject: cache.ByObject{Label: made}})
	}
	return all, nil
}

// CacheOptions returns the options of the cache for an operator in namespace.
func CacheOptions(namespace string) (cache.Options, error) {
	all, err := watches(namespace)
	options := cache.Options{ByObject: map[client.Object]cache.ByObject{}, ReaderFailOnMissingInformer: true}
	for _, kind := range all {
		options.ByObject[kind.object] = kind.ByObject
	}
	return options, err
}

// trim cuts a cached object down to what the units read of it.
func trim(item any) (any, error) {
	identity := func(meta metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: meta.Name, Namespace: meta.Namespace, UID: meta.UID, ResourceVersion: meta.ResourceVersion}
	}
	switch object := item.(type) {
	case *corev1.Secret:
		if ours(object) {
			return &corev1.Secret{ObjectMeta: object.ObjectMeta, Type: object.Type}, nil
		}
		return &corev1.Secret{ObjectMeta: identity(object.ObjectMeta)}, nil
	case *corev1.ConfigMap:
		if ours(object) {
			return &corev1.ConfigMap{ObjectMeta: object.ObjectMeta}, nil
		}
		return &corev1.ConfigMap{ObjectMeta: identity(object.ObjectMeta)}, nil
	case *corev1.Pod:
		object.ManagedFields, object.Annotations = nil, nil
		object.Spec = corev1.PodSpec{NodeName: object.Spec.NodeName}
	case *corev1.Node:
		node := &corev1.Node{ObjectMeta: identity(object.ObjectMeta)}
		node.Labels, node.CreationTimestamp, node.DeletionTimestamp = object.Labels, object.CreationTimestamp, object.DeletionTimestamp
		node.Spec = corev1.NodeSpec{Taints: object.Spec.Taints, Unschedulable: object.Spec.Unschedulable, ProviderID: object.Spec.ProviderID}
		for _, condition := range object.Status.Conditions {
			if condition.Type == corev1.NodeReady {
				node.Status.Conditions = []corev1.NodeCondition{{Type: condition.Type, Status: condition.Status, LastTransitionTime: condition.LastTransitionTime}}
			}
		}
		return node, nil
	case *storagev1.CSINode:
		object.ManagedFields, object.Annotations = nil, nil
	case *corev1.PersistentVolume:
		volume := &corev1.PersistentVolume{ObjectMeta: identity(object.ObjectMeta)}
		volume.Finalizers = object.Finalizers
		if csi := object.Spec.CSI; csi != nil {
			volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: csi.Driver}
		}
		return volume, nil
	case *v1alpha1.S3Mount:
		mount := &v1alpha1.S3Mount{ObjectMeta: identity(object.ObjectMeta)}
		mount.Spec.Source.VolumeName = object.Spec.Source.VolumeName
		if object.Status.LiveUpgradeBlocker != "" && !object.Idle() { // An idle one has nothing to upgrade.
			mount.Status.LiveUpgradeBlocker = object.Status.LiveUpgradeBlocker
			// An informer may trim an object twice, so this one must not look idle afterwards.
			mount.Spec.Workloads = make([]v1alpha1.Workload, 1)
		}
		return mount, nil
	}
	return item, nil
}

// SetupWithManager starts the reconciler in a manager whose cache was made with CacheOptions.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	all, err := watches(r.Config.Namespace)
	if err != nil {
		return err
	}
	b := builder.ControllerManagedBy(mgr).Named("mountpointcluster").WithOptions(controller.Options{
		// There is one object to reconcile, so retries can stay frequent.
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, createPoll),
	})
	for _, kind := range all {
		b = b.Watches(kind.object, startPassAfter(kind.delay))
	}
	return b.WatchesRawSource(watchMonitoring(mgr, r.Config.Namespace)).Complete(r)
}

func startPassAfter(delay time.Duration) handler.Funcs {
	type queue = workqueue.TypedRateLimitingInterface[reconcile.Request]
	start := func(q queue) {
		q.AddAfter(reconcile.Request{NamespacedName: client.ObjectKey{Name: v1alpha1.ClusterName}}, delay)
	}
	return handler.Funcs{
		CreateFunc: func(_ context.Context, _ event.CreateEvent, q queue) { start(q) },
		DeleteFunc: func(_ context.Context, _ event.DeleteEvent, q queue) { start(q) },
		UpdateFunc: func(_ context.Context, e event.UpdateEvent, q queue) {
			if !onlyTrimmedFieldsChanged(e.ObjectOld, e.ObjectNew) {
				start(q)
			}
		},
	}
}

// onlyTrimmedFieldsChanged spots the updates that mean nothing here, such as nodes' heartbeats.
func onlyTrimmedFieldsChanged(before, after client.Object) bool {
	switch before.(type) {
	case *corev1.Node, *corev1.PersistentVolume, *v1alpha1.S3Mount:
		before = before.DeepCopyObject().(client.Object)
		before.SetResourceVersion(after.GetResourceVersion())
		return equality.Semantic.DeepEqual(before, after)
	default:
		return false
	}
}
