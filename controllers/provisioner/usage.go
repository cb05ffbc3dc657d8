package provisioner

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

const usageWorkers = 4

// usageCounter counts what volumes hold, and records that on the PersistentVolume and on each S3Mount.
// A count runs apart from the passes, so that a long one delays neither an expansion nor a new mount.
type usageCounter struct {
	*provisioner
	clock           clock.PassiveClock
	routine, urgent *countLane
	// wake asks for a pass over the named volume.
	wake func(name string)

	mu      sync.Mutex
	tallies map[string]*tally
}

// tally is what is remembered of one volume. The pass over that volume owns it.
type tally struct {
	uid types.UID
	// usage is nil until there is a count, or a record of one.
	usage *volume.UsageRecord
	// began is when the last count did, and answers has each mount's status.recount at that time.
	began   time.Time
	answers map[string]string
	// requests is how many that count took, even if it failed.
	requests int64
	// askedUntil is when the counts that mounts have asked for would end, at one in each askedPeriod.
	askedUntil time.Time
	// mayHaveChanged is true if the volume has been mounted since then.
	mayHaveChanged bool
	// running is nil unless a count is under way.
	running *count
	// exported is the claim whose metrics are set.
	exported *corev1.ObjectReference
}

// subject is a volume that may be counted. Its objects are the cache's, and must not be changed.
type subject struct {
	pv     *corev1.PersistentVolume
	spec   *v1alpha1.MountpointClusterSpec
	volume *volume.Volume
	// made is true if the provisioner made the storage, and so has an identity that can list it.
	made bool
	// mounts are those that should know the usage.
	mounts []v1alpha1.S3Mount
}

func (s *subject) hasMetrics() bool { return s.made && s.spec.Monitoring.ClaimUsage }

func newUsageCounter(p *provisioner) *usageCounter {
	return &usageCounter{
		provisioner: p, clock: clock.RealClock{}, tallies: map[string]*tally{},
		routine: newCountLane(routineRate, routineCounts), urgent: newCountLane(urgentRate, urgentCounts),
	}
}

func (u *usageCounter) watch(mgr manager.Manager) error {
	request := func(name string) reconcile.Request {
		return reconcile.Request{NamespacedName: client.ObjectKey{Name: name}}
	}
	ofMount := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, mount client.Object) (requests []reconcile.Request) {
		for _, name := range volumeKeys(mount) {
			requests = append(requests, request(name))
		}
		return requests
	})
	all := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, _ client.Object) (requests []reconcile.Request) {
		var list corev1.PersistentVolumeList
		if err := u.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
			log.FromContext(ctx).Error(err, "Listing PersistentVolumes")
		}
		for i := range list.Items {
			requests = append(requests, request(list.Items[i].Name))
		}
		return requests
	})
	counted := source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		u.wake = func(name string) { queue.Add(request(name)) }
		return nil
	})
	return builder.ControllerManagedBy(mgr).Named("usage").
		WithOptions(queueOptions[reconcile.Request](usageWorkers)).
		For(&corev1.PersistentVolume{}).
		Watches(&v1alpha1.S3Mount{}, ofMount).
		Watches(&v1alpha1.MountpointCluster{}, all, builder.WithPredicates(settingsChanged())).
		WatchesRawSource(counted).
		Complete(u)
}

// Reconcile publishes a volume's last count, and starts the next one when it is due.
func (u *usageCounter) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	s, err := u.subject(ctx, request.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	t := u.tallyOf(request.Name, s)
	if t == nil {
		return reconcile.Result{}, nil
	}
	t.collect(ctx)
	t.mayHaveChanged = t.mayHaveChanged || len(s.mounts) > 0
	var result reconcile.Result
	if due, wanted := t.nextCount(s); wanted && t.running == nil {
		if result.RequeueAfter = max(due.Sub(u.clock.Now()), 0); result.RequeueAfter == 0 {
			u.start(ctx, t, s)
		}
	}
	u.export(t, s)
	err = u.publish(ctx, t, s)
	if apierrors.IsConflict(err) {
		return afterConflict, nil
	}
	if err != nil {
		return reconcile.Result{}, err
	}
	return result, nil
}

// subject returns nil for a volume that is not counted.
func (u *usageCounter) subject(ctx context.Context, name string) (*subject, error) {
	cluster, clusterErr := u.cluster(ctx)
	pv, err := find[corev1.PersistentVolume](ctx, u.client, "", name)
	if cluster == nil || pv == nil {
		return nil, errors.Join(clusterErr, err)
	}
	driver := cluster.Spec.DriverName
	if cluster.TearingDown() || pv.Spec.CSI == nil || pv.Spec.CSI.Driver != driver || pv.Status.Phase != corev1.VolumeBound || pv.Spec.ClaimRef == nil {
		return nil, nil
	}
	s := &subject{pv: pv, spec: &cluster.Spec, made: class.Provisioned(pv, driver) && class.LocationOf(pv).Bucket != ""}
	// The pods of a volume that is not valid are told why.
	if s.volume, _ = parseAnyEngine(pv, s.spec); s.volume == nil || !ptr.Deref(s.volume.CountUsage, s.made) {
		return nil, nil
	}
	var mounts v1alpha1.S3MountList
	if err := u.client.List(ctx, &mounts, client.MatchingFields{indexVolume: name}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	s.mounts = slices.DeleteFunc(mounts.Items, func(mount v1alpha1.S3Mount) bool {
		// A write to an S3Mount that is being set up would conflict with the plugin's, and delay the pod.
		starting := len(mount.Status.Published) == 0 && !s.volume.EnforceSize
		return starting || mount.Idle() || mount.Spec.Source.VolumeHandle != pv.Spec.CSI.VolumeHandle
	})
	return s, nil
}

// tallyOf returns the subject's tally. Without a subject it forgets the volume, and returns nil.
func (u *usageCounter) tallyOf(name string, s *subject) *tally {
	u.mu.Lock()
	defer u.mu.Unlock()
	if t := u.tallies[name]; t != nil && (s == nil || t.uid != s.pv.UID) {
		t.running.stop()
		u.unexport(t)
		delete(u.tallies, name)
	}
	if s != nil && u.tallies[name] == nil {
		t := &tally{uid: s.pv.UID, usage: volume.UsageOf(s.pv)}
		if t.usage != nil && t.usage.Problem == "" && !t.usage.CountedAt.After(u.clock.Now()) {
			t.began = t.usage.CountedAt
		}
		u.tallies[name] = t
	}
	return u.tallies[name]
}
