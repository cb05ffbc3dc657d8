// Package mountpod gives each scheduled pod an S3Mount for each of its volumes, and each S3Mount a mount pod.
//
// The unit of work is a node. Everything that mounts compete for (a spare, a workload that moves
// between them) is on one node, so one pass sees it all and two passes never race.
package mountpod

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	utilcache "k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
)

// errStale means that the cache is behind the API server. The watch event that mends it starts the next pass.
var errStale = errors.New("the cache is behind")

type reconciler struct {
	// client reads from the cache. What is deleted or made on its word is first checked with live.
	client   client.Client
	live     client.Reader
	options  Options
	clock    clock.PassiveClock
	events   *notifier
	upgrades upgradeSlots
	refusals backoff
	// rescheduled holds the time at which a controller's pods were last evicted from a node.
	rescheduled *utilcache.LRUExpireCache
	// stuck holds what the events of mount pods without a sandbox said at the last look.
	stuck   *utilcache.LRUExpireCache
	rounds  evictionRounds
	waiting waitingRoom
}

// pass is one reconciliation of one node.
type pass struct {
	*reconciler
	*nodeView
	builder mountpod.Builder
	now     time.Time
	// unlisted are the started workloads that no S3Mount lists for the volume, as after its deletion.
	unlisted []volumeUser
	// inTheWay names the kept mounts whose room an unscheduled pod needs.
	inTheWay []string

	mutex sync.Mutex
	again time.Duration
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	cluster, err := r.readCluster(ctx)
	if err != nil {
		// Without a MountpointCluster there is no driver name to look for.
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	view, err := loadView(ctx, r.client, cluster, request.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	p := &pass{reconciler: r, nodeView: view, now: r.clock.Now(), builder: mountpod.Builder{
		Cluster: &cluster.Spec, DefaultImage: r.options.MounterImage, OpenShift: r.options.OpenShift,
	}}
	if err := p.run(ctx); err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: p.again}, nil
}

func (r *reconciler) readCluster(ctx context.Context) (*v1alpha1.MountpointCluster, error) {
	cluster, key := &v1alpha1.MountpointCluster{}, client.ObjectKey{Name: v1alpha1.ClusterName}
	if err := r.client.Get(ctx, key, cluster, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	if cluster.DeletionTimestamp == nil || cluster.TearingDown() {
		return cluster, nil
	}
	// Teardown can start at any moment now, and nothing may be made after it has.
	cluster = &v1alpha1.MountpointCluster{}
	return cluster, r.live.Get(ctx, key, cluster)
}

func (p *pass) run(ctx context.Context) error {
	demands, err := p.demands(ctx)
	if err != nil {
		return err
	}
	if p.inTheWay, err = p.keptInTheWay(ctx); err != nil {
		log.FromContext(ctx).Error(err, "Could not tell whether a kept mount is in a pod's way")
	}
	// A mount that fails holds up no other.
	errs := make([]error, len(demands))
	var group errgroup.Group
	group.SetLimit(mountsAtOnce)
	for i, demand := range demands {
		group.Go(func() error {
			errs[i] = p.forgive(p.sync(ctx, demand))
			return nil
		})
	}
	_ = group.Wait() // The errors are in errs.
	return errors.Join(errs...)
}

// forgive drops an error that only says that the pass worked from an old copy.
func (p *pass) forgive(err error) error {
	if errors.Is(err, errStale) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
		p.comeBackIn(time.Second)
		return nil
	}
	return err
}

func (p *pass) comeBackIn(delay time.Duration) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.again == 0 || delay < p.again {
		p.again = delay
	}
}
