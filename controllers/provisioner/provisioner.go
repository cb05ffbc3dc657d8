// Package provisioner gives claims a bucket or a prefix of their own, resizes them, clones them, takes
// their snapshots, and deletes their data afterwards. It remembers nothing in memory that it needs after a restart:
// a provisioning in progress has an intent record, and finished storage has a proof in the store.
package provisioner

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
)

// Options configure the provisioner.
type Options struct {
	// Namespace is the operator's. It holds the driver's Secret and the intent records.
	Namespace string
}

// provisioner is what the reconcilers of this package share.
type provisioner struct {
	namespace string
	// client reads from the cache. Whatever decides a write to the store is read from live.
	client client.Client
	live   client.Reader

	pace         copyPace
	events       *reporter
	metrics      *metrics
	stores       store.Connector
	reservations reservations
	census       census
	clusterUID   atomic.Pointer[string]
}

// Setup adds the provisioner to a manager. It runs while the manager leads.
func Setup(ctx context.Context, mgr manager.Manager, options Options) error {
	recorder := mgr.GetEventRecorderFor(names.Controller)
	p := newProvisioner(options, mgr.GetClient(), mgr.GetAPIReader(), recorder)
	return errors.Join(p.metrics.register(ctrlmetrics.Registry), p.addTo(ctx, mgr))
}

func newProvisioner(options Options, cached client.Client, live client.Reader, recorder record.EventRecorder) *provisioner {
	return &provisioner{namespace: options.Namespace, client: cached, live: live, pace: defaultPace, events: newReporter(recorder), metrics: newMetrics()}
}

// cluster returns the MountpointCluster, or nil if there is none.
func (p *provisioner) cluster(ctx context.Context) (*v1alpha1.MountpointCluster, error) {
	return find[v1alpha1.MountpointCluster](ctx, p.client, "", v1alpha1.ClusterName)
}

func (p *provisioner) tearingDown(ctx context.Context) bool {
	cluster, _ := p.cluster(ctx)
	return cluster != nil && cluster.TearingDown()
}

// clusterID tells this cluster from one into which its objects were restored.
func (p *provisioner) clusterID(ctx context.Context) (string, error) {
	if id := p.clusterUID.Load(); id != nil {
		return *id, nil
	}
	var system corev1.Namespace
	if err := p.live.Get(ctx, client.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return "", fmt.Errorf("identifying the cluster: %w", err)
	}
	p.clusterUID.Store(new(string(system.UID)))
	return string(system.UID), nil
}

// find returns the named object, or nil if there is none.
func find[T any, P interface {
	*T
	client.Object
}](ctx context.Context, reader client.Reader, namespace, name string) (P, error) {
	object := P(new(T))
	if err := reader.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, object); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return object, nil
}
