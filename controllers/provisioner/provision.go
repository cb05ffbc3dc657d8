package provisioner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// provisionTimeout frees a worker from a store that does not answer.
const provisionTimeout = 45 * time.Second

// lane is a queue with workers of its own, so that copies hold up no empty claim. What is in one lane is never in another.
type lane string

const (
	laneEmpty     lane = "provisioner"
	laneCopies    lane = "copier"
	laneSnapshots lane = "snapshotter"
)

// claimKey names a claim or a VolumeSnapshotContent. It includes the UID, so that one which is gone
// can be cleaned up after while another has its name.
type claimKey struct {
	Namespace, Name string
	UID             types.UID
	Lane            lane
}

func keyOf(claim *corev1.PersistentVolumeClaim) claimKey {
	key := claimKey{claim.Namespace, claim.Name, claim.UID, laneEmpty}
	if dataSourceOf(claim) != nil {
		key.Lane = laneCopies
	}
	return key
}

// reconcileClaim leaves a claim with either a PersistentVolume or nothing at all. As long as it
// leaves an intent record behind, it asks to be called again.
func (p *provisioner) reconcileClaim(ctx context.Context, key claimKey) (reconcile.Result, error) {
	// A copy takes turns instead, and never cuts off a request.
	if key.Lane == laneEmpty {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, provisionTimeout)
		defer cancel()
	}
	cluster, err := p.cluster(ctx)
	if cluster == nil {
		return reconcile.Result{}, err
	}
	record, err := p.readIntent(ctx, class.VolumeName(key.UID))
	if err != nil {
		return resultOf(err)
	}
	existing, err := find[corev1.PersistentVolume](ctx, p.live, "", class.VolumeName(key.UID))
	if err != nil {
		return reconcile.Result{}, err
	}
	if existing != nil {
		return p.leaveToVolume(ctx, existing, record)
	}
	claim, err := p.waitingClaim(ctx, key, cluster.Spec.DriverName)
	if err != nil {
		return reconcile.Result{}, err
	}
	if claim == nil {
		return resultOf(p.abandon(ctx, record, &cluster.Spec))
	}
	err = p.provision(ctx, claim, record, cluster)
	if err != nil && !isPause(err) && !errors.Is(ctx.Err(), context.Canceled) {
		p.metrics.provisions.WithLabelValues(resultError).Inc()
		p.events.warning(claim, ReasonProvisioningFailed, err)
	}
	return resultOf(err)
}

// leaveToVolume ends a provisioning whose PersistentVolume exists.
func (p *provisioner) leaveToVolume(ctx context.Context, pv *corev1.PersistentVolume, record *intent) (reconcile.Result, error) {
	if err := p.dropIntent(ctx, record); err != nil {
		return reconcile.Result{}, err
	}
	if pv.DeletionTimestamp != nil && !class.Released(pv) && pv.Status.Phase != corev1.VolumeBound {
		// It was deleted before it was bound, so the claim will need another.
		return reconcile.Result{RequeueAfter: 5 * time.Second}, nil
	}
	return reconcile.Result{}, nil
}

// waitingClaim returns the claim if it still wants a volume of this driver, and else nil.
func (p *provisioner) waitingClaim(ctx context.Context, key claimKey, driverName string) (*corev1.PersistentVolumeClaim, error) {
	claim, err := find[corev1.PersistentVolumeClaim](ctx, p.live, key.Namespace, key.Name)
	if claim == nil || claim.UID != key.UID || claim.DeletionTimestamp != nil || requestedDriver(claim) != driverName {
		return nil, err
	}
	return claim, nil
}

func (p *provisioner) provision(ctx context.Context, claim *corev1.PersistentVolumeClaim, record *intent, cluster *v1alpha1.MountpointCluster) error {
	started := time.Now()
	pv, planErr := p.plan(ctx, claim, cluster)
	if planErr != nil && !isRefusal(planErr) {
		return planErr
	}
	// Classes are deleted and made again to change them, which must not cost a long copy.
	if record.at(stageOffered) || record.at(stageCopying) && pv == nil && !cluster.TearingDown() {
		pv = record.volume
	}
	if record != nil && (pv == nil || !record.leadsTo(pv)) {
		if err := p.abandon(ctx, record, &cluster.Spec); err != nil {
			return err
		}
		record = nil
	}
	if pv == nil {
		return planErr
	}
	if class.TeamOf(pv) != "" {
		return p.bindExisting(ctx, claim, pv, &cluster.Spec)
	}
	record, err := p.prepare(ctx, claim, pv, record, &cluster.Spec)
	if err != nil {
		return err
	}
	// The store may have been slow, and a claim that has gone meanwhile must leave nothing, even under Retain.
	waiting, err := p.waitingClaim(ctx, keyOf(claim), cluster.Spec.DriverName)
	if err != nil {
		return err
	}
	if waiting == nil {
		return p.abandon(ctx, record, &cluster.Spec)
	}
	if err := p.createVolume(ctx, pv, record); err != nil {
		return err
	}
	location := class.LocationOf(pv)
	log.FromContext(ctx).Info("Provisioned a volume", "volume", pv.Name, "location", location.String())
	p.events.normal(claim, ReasonProvisioningSucceeded, fmt.Sprintf("made the volume %s at s3://%s/%s", pv.Name, location.Bucket, location.MountPrefix()))
	p.metrics.provisions.WithLabelValues(resultSuccess).Inc()
	if record.copy == nil {
		p.metrics.provisionDuration.Observe(time.Since(started).Seconds())
	}
	return p.deleteIntent(ctx, pv.Name)
}

// prepare makes a claim's storage, and fills it if the claim has a data source.
func (p *provisioner) prepare(ctx context.Context, claim *corev1.PersistentVolumeClaim, pv *corev1.PersistentVolume, record *intent, spec *v1alpha1.MountpointClusterSpec) (*intent, error) {
	if dataSourceOf(claim) == nil {
		return p.makeStorage(ctx, pv, nil, record, spec)
	}
	return p.fill(ctx, copyJob{
		target: pv, owner: claim, kind: kindClaim,
		origin: func(ctx context.Context) (*origin, error) { return p.originOf(ctx, claim, spec.DriverName) },
		wanted: func(ctx context.Context) (bool, error) {
			waiting, err := p.waitingClaim(ctx, keyOf(claim), spec.DriverName)
			return waiting != nil && !p.tearingDown(ctx), err
		},
	}, record, spec)
}

func (p *provisioner) createVolume(ctx context.Context, pv *corev1.PersistentVolume, record *intent) error {
	firstOffer := record.at(stageCopying)
	if err := p.offer(ctx, record); err != nil {
		return err
	}
	err := p.client.Create(ctx, pv.DeepCopy())
	if client.IgnoreAlreadyExists(err) == nil {
		return nil
	}
	err = fmt.Errorf("creating the PersistentVolume: %w", err)
	if firstOffer && (apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err)) {
		record.copy.Stage = stageCopying // Nobody has had it.
		return errors.Join(err, p.saveIntent(ctx, record))
	}
	return err
}

// plan returns nil, and no error, for a claim whose time has not come.
func (p *provisioner) plan(ctx context.Context, claim *corev1.PersistentVolumeClaim, cluster *v1alpha1.MountpointCluster) (*corev1.PersistentVolume, error) {
	if cluster.TearingDown() {
		return nil, refusal{because("the driver is being uninstalled, and makes no new volume").
			WithFix(problem.Admin, "create the MountpointCluster again once it is gone")}
	}
	name := storagehelpers.GetPersistentVolumeClaimClass(claim)
	source, err := find[storagev1.StorageClass](ctx, p.client, "", name)
	switch {
	case err != nil:
		return nil, err
	case source == nil:
		return nil, refusal{because("the StorageClass %q does not exist", name).
			WithFix(problem.Admin, "create it")}
	case source.Provisioner != cluster.Spec.DriverName || waitsForConsumer(claim, source):
		return nil, nil
	}
	if kind := populatorKind(claim); kind != "" {
		p.events.normal(claim, ReasonWaitingForPopulator, fmt.Sprintf("the volume populator for %s provides this claim's volume; if the claim stays Pending, check that it is installed", kind))
		return nil, nil
	}
	if err := checkClaim(claim); err != nil {
		return nil, err
	}
	parsed, err := class.Parse(source)
	if err != nil {
		return nil, refusal{fmt.Errorf("the StorageClass %q cannot be used: %w", name, err)}
	}
	if !parsed.Namespaces.Empty() {
		var namespace corev1.Namespace
		if err := p.live.Get(ctx, client.ObjectKey{Name: claim.Namespace}, &namespace); err != nil {
			return nil, fmt.Errorf("reading the claim's namespace: %w", err)
		}
		if err := checkNamespace(&namespace, name, parsed.Namespaces); err != nil {
			return nil, err
		}
	}
	if err := checkRequest(claim, parsed); err != nil {
		return nil, err
	}
	pv, warnings, err := planVolume(claim, parsed, &cluster.Spec)
	// What a claim's annotations name can be at fault as well as the class.
	subject := fmt.Sprintf("the StorageClass %q", name)
	if uri, _ := class.NamedStorage(claim); parsed.ExistingBuckets {
		subject += " with the claim's " + uri
	}
	if err != nil {
		return nil, refusal{fmt.Errorf("%s cannot be used: %w", subject, err)}
	}
	if len(warnings) > 0 {
		p.events.warning(claim, ReasonProvisioningWarning, fmt.Errorf("in %s: %s", subject, strings.Join(warnings, ". ")))
	}
	return pv, nil
}
