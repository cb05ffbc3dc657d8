package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// How often to look again while a unit waits for something that is not watched.
const (
	createPoll   = 5 * time.Second
	teardownPoll = time.Second
)

// Reconciler makes and removes the driver.
type Reconciler struct {
	Config Config
	// Client may read from a cache made with CacheOptions. Live must not.
	Client client.Client
	Live   client.Reader
	Events events.EventRecorder
	Clock  clock.PassiveClock

	metrics *operatorMetrics
	memory  memory
}

// Reconcile makes one pass over the units.
func (r *Reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	// Not from the cache: a stale copy could bring back what a teardown has removed.
	cluster := &v1alpha1.MountpointCluster{}
	if err := r.Live.Get(ctx, request.NamespacedName, cluster); err != nil {
		if apierrors.IsNotFound(err) {
			r.metrics.reset()
		}
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if home := cluster.Status.Namespace; home != "" && home != r.Config.Namespace {
		r.refuseSecondInstallation(ctx, cluster)
		return reconcile.Result{}, nil
	}
	p := &pass{Config: r.Config, client: r.Client, live: r.Live, cluster: cluster, events: r.Events, memory: &r.memory, now: r.Clock.Now()}
	if err := r.run(ctx, p); apierrors.IsConflict(err) {
		return reconcile.Result{RequeueAfter: 100 * time.Millisecond}, nil
	} else if err != nil {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: p.recheck}, nil
}

// Two operators would run two plugins on each node, and would take turns at writing the status.
func (r *Reconciler) refuseSecondInstallation(ctx context.Context, cluster *v1alpha1.MountpointCluster) {
	err := fmt.Errorf("the driver runs in namespace %s, so the operator in %s leaves it alone; to move it, delete the MountpointCluster with an operator in %[1]s, then create it again",
		cluster.Status.Namespace, r.Config.Namespace)
	log.FromContext(ctx).Error(err, "Not managing the MountpointCluster")
	r.Events.Eventf(cluster, nil, corev1.EventTypeWarning, "WrongNamespace", "Reconcile", "%s", err)
}

func (r *Reconciler) run(ctx context.Context, p *pass) error {
	if p.cluster.DeletionTimestamp.IsZero() {
		if err := r.changeFinalizer(ctx, p.cluster, controllerutil.AddFinalizer); err != nil {
			return err
		}
	} else if !controllerutil.ContainsFinalizer(p.cluster, names.Finalizer) {
		return nil
	}

	var reports []report
	if p.cluster.DeletionTimestamp.IsZero() {
		reports = p.create(ctx, units())
	} else {
		var err error
		if reports, err = r.delete(ctx, p); err != nil {
			return err
		}
		if !slices.ContainsFunc(reports, report.unfinished) {
			return client.IgnoreNotFound(r.changeFinalizer(ctx, p.cluster, controllerutil.RemoveFinalizer))
		}
	}

	faults := []error{r.saveStatus(ctx, p, reports)}
	for _, report := range reports {
		faults = append(faults, report.err)
	}
	return errors.Join(faults...)
}

// create applies every unit, whatever becomes of those before it. The exception is the first:
// unless the CSIDriver is known to be ours, our plugin could take another driver's sockets.
func (p *pass) create(ctx context.Context, list []resourceManager) []report {
	reports := make([]report, 0, len(list))
	for i, unit := range list {
		if i > 0 && reports[0].unfinished() {
			reports = append(reports, report{unit: unit.getName(), outcome: waiting("NotApplied", "Not applied until the CSIDriver is.")})
			continue
		}
		reports = append(reports, p.ask(ctx, unit, unit.ensureCreated))
	}
	if slices.ContainsFunc(reports, report.unfinished) {
		p.recheckIn(createPoll)
	}
	return reports
}

// delete walks the list backwards, as far as the first unit that is not gone yet.
func (r *Reconciler) delete(ctx context.Context, p *pass) ([]report, error) {
	if err := p.detectForeignDriver(ctx); err != nil {
		return nil, err
	}
	list := units()
	var reports []report
	for i, unit := range slices.Backward(list) {
		last := p.ask(ctx, unit, unit.ensureDeleted)
		if last.unfinished() && !p.cluster.TearingDown() {
			// The guard holds, so volumes are in use and the driver must be kept working.
			return append([]report{last}, p.create(ctx, list[:i])...), nil
		}
		reports = append(reports, last)
		if last.unfinished() {
			p.recheckIn(teardownPoll)
			break
		}
		if err := r.startTeardown(ctx, p); err != nil {
			return nil, err
		}
	}
	return reports, nil
}

// startTeardown records that the guard has passed, before anything is removed.
func (r *Reconciler) startTeardown(ctx context.Context, p *pass) error {
	if p.cluster.TearingDown() {
		return nil
	}
	p.cluster.Status.TeardownStarted = &metav1.Time{Time: p.now}
	if err := r.Client.Status().Update(ctx, p.cluster); err != nil {
		return fmt.Errorf("recording the start of the teardown: %w", err)
	}
	if p.forced() {
		r.Events.Eventf(p.cluster, nil, corev1.EventTypeWarning, "TeardownForced", "Delete", "Removing the driver whether or not volumes are in use.")
	} else {
		r.Events.Eventf(p.cluster, nil, corev1.EventTypeNormal, "TeardownStarted", "Delete", "No volume is in use. Removing the driver.")
	}
	return nil
}

func (r *Reconciler) changeFinalizer(ctx context.Context, cluster *v1alpha1.MountpointCluster, change func(client.Object, string) bool) error {
	before := cluster.DeepCopy()
	if !change(cluster, names.Finalizer) {
		return nil
	}
	return r.Client.Patch(ctx, cluster, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}

// report is what came of asking a unit to do its work.
type report struct {
	unit string
	outcome
	err error
}

func (r report) unfinished() bool { return r.state != stateDone }

func (p *pass) ask(ctx context.Context, unit resourceManager, work step) report {
	p.unit = unit.getName()
	result, err := work(ctx, p)
	if err == nil {
		return report{unit: p.unit, outcome: result}
	}
	if taken, ok := errors.AsType[*takenError](err); ok {
		return report{unit: p.unit, outcome: stalled("NameTaken", "%s", taken)}
	}
	switch {
	case errors.Is(err, errTerminating):
		return report{unit: p.unit, outcome: waiting("Recreating", "%s", err)}
	case apierrors.IsInvalid(err):
		return report{unit: p.unit, outcome: stalled("InvalidSpec", "%s; correct the MountpointCluster's spec, or the policy or other writer's field that clashes with it", err)}
	default:
		return report{unit: p.unit, outcome: waiting(reasonFailed, "%s", err), err: fmt.Errorf("%s: %w", p.unit, err)}
	}
}
