package node

import (
	"context"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// API is the plugin's view of the API server: this node's S3Mounts and the MountpointCluster.
// The objects that it returns are shared, and must not be changed.
type API struct {
	client client.Client
	cache  cache.Cache
	synced atomic.Bool
}

// NewAPI returns a view for the named node. It makes no request.
func NewAPI(config *rest.Config, nodeName string) (*API, error) {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(corev1.AddToScheme, v1alpha1.AddToScheme)
	if err := builder.AddToScheme(scheme); err != nil {
		return nil, err
	}
	// A fixed mapping spares every node the API's discovery.
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(v1alpha1.GroupVersion.WithKind("S3Mount"), meta.RESTScopeRoot)
	mapper.Add(v1alpha1.GroupVersion.WithKind("MountpointCluster"), meta.RESTScopeRoot)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Pod"), meta.RESTScopeNamespace)

	direct, err := client.New(config, client.Options{Scheme: scheme, Mapper: mapper})
	if err != nil {
		return nil, err
	}
	informers, err := cache.New(config, cache.Options{
		Scheme: scheme, Mapper: mapper,
		DefaultTransform:             cache.TransformStripManagedFields(),
		DefaultUnsafeDisableDeepCopy: new(true),
		ByObject: map[client.Object]cache.ByObject{
			&v1alpha1.S3Mount{}: {Field: fields.OneTermEqualSelector("spec.nodeName", nodeName)},
		},
	})
	if err != nil {
		return nil, err
	}
	return &API{client: direct, cache: informers}, nil
}

// watch starts the watches, and returns without waiting for them.
func (a *API) watch(ctx context.Context, mountChanged func(name string), clusterChanged func()) error {
	if err := a.onChange(ctx, &v1alpha1.S3Mount{}, mountChanged); err != nil {
		return err
	}
	if err := a.onChange(ctx, &v1alpha1.MountpointCluster{}, func(string) { clusterChanged() }); err != nil {
		return err
	}
	go func() { _ = a.cache.Start(ctx) }() // It fails only if started twice.
	go func() {
		if a.cache.WaitForCacheSync(ctx) {
			a.synced.Store(true)
			clusterChanged()
		}
	}()
	return nil
}

func (a *API) onChange(ctx context.Context, kind client.Object, changed func(name string)) error {
	informer, err := a.cache.GetInformer(ctx, kind)
	if err != nil {
		return fmt.Errorf("watching %T: %w", kind, err)
	}
	notify := func(object any) {
		if name, err := toolscache.DeletionHandlingObjectToName(object); err == nil {
			changed(name.Name)
		}
	}
	_, err = informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: notify, DeleteFunc: notify,
		UpdateFunc: func(_, object any) { notify(object) },
	})
	return err
}

// mount returns the named S3Mount, or nil if it is gone or the watch has not begun.
func (a *API) mount(ctx context.Context, name string) *v1alpha1.S3Mount {
	var object v1alpha1.S3Mount
	if !a.synced.Load() || a.cache.Get(ctx, client.ObjectKey{Name: name}, &object) != nil {
		return nil
	}
	return &object
}

func (a *API) mounts(ctx context.Context) []v1alpha1.S3Mount {
	var list v1alpha1.S3MountList
	if !a.synced.Load() || a.cache.List(ctx, &list) != nil {
		return nil
	}
	return list.Items
}

// cluster returns the MountpointCluster, or nil if it is gone or the watch has not begun.
func (a *API) cluster() *v1alpha1.MountpointCluster {
	var object v1alpha1.MountpointCluster
	if !a.synced.Load() || a.cache.Get(context.Background(), client.ObjectKey{Name: v1alpha1.ClusterName}, &object) != nil {
		return nil
	}
	return &object
}

// tearingDown reports whether the operator has begun to remove the driver. A MountpointCluster
// that is simply gone had its finalizer taken off by hand, and leaves a working driver.
func (a *API) tearingDown() bool {
	cluster := a.cluster()
	return cluster != nil && cluster.TearingDown()
}
