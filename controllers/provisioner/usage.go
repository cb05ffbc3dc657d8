package provisioner

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

const (
	// usagePeriod is the least time between two counts of one claim.
	usagePeriod = 5 * time.Minute
	// usageRate is the most list requests a second, for all claims together.
	usageRate = 2
	// usagePoll is how soon a new claim or a changed setting is noticed. It reads only the cache.
	usagePoll = 5 * time.Second
)

// usageCounter exports what each bound, provisioned claim holds, if spec.monitoring.claimUsage is on.
type usageCounter struct {
	*provisioner
	limiter *rate.Limiter
	counted map[claimKey]time.Time
}

func newUsageCounter(p *provisioner) *usageCounter {
	return &usageCounter{provisioner: p, limiter: rate.NewLimiter(usageRate, 1), counted: map[claimKey]time.Time{}}
}

// Start counts until the context ends.
func (u *usageCounter) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := u.round(ctx, time.Now()); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "Counting the usage of claims")
		}
	}, usagePoll)
	return nil
}

// round counts the claims that are due, and drops the series of those that are gone.
func (u *usageCounter) round(ctx context.Context, now time.Time) error {
	cluster, err := u.cluster(ctx)
	if err != nil {
		return err
	}
	volumes, err := u.volumesToCount(ctx, cluster)
	if err != nil {
		return err
	}
	maps.DeleteFunc(u.counted, func(claim claimKey, _ time.Time) bool {
		if volumes[claim] != nil {
			return false
		}
		for _, gauge := range []*prometheus.GaugeVec{u.metrics.usedBytes, u.metrics.objects, u.metrics.capacityBytes} {
			gauge.DeleteLabelValues(claim.Namespace, claim.Name)
		}
		return true
	})
	for claim, pv := range volumes {
		u.metrics.capacityBytes.WithLabelValues(claim.Namespace, claim.Name).Set(pv.Spec.Capacity.Storage().AsApproximateFloat64())
		if last, found := u.counted[claim]; found && now.Sub(last) < usagePeriod {
			continue
		}
		u.counted[claim] = now
		err := u.count(ctx, claim, pv, &cluster.Spec)
		if errors.Is(err, errInterrupted) || ctx.Err() != nil {
			return nil
		}
		if err != nil {
			// No figure is better than an old one that looks fresh.
			u.metrics.usedBytes.DeleteLabelValues(claim.Namespace, claim.Name)
			u.metrics.objects.DeleteLabelValues(claim.Namespace, claim.Name)
			log.FromContext(ctx).Error(err, "Counting the usage of a claim", "namespace", claim.Namespace, "claim", claim.Name)
		}
	}
	return nil
}

func countsUsage(cluster *v1alpha1.MountpointCluster) bool {
	return cluster != nil && cluster.Spec.Monitoring.ClaimUsage && !cluster.TearingDown()
}

func (u *usageCounter) volumesToCount(ctx context.Context, cluster *v1alpha1.MountpointCluster) (map[claimKey]*corev1.PersistentVolume, error) {
	if !countsUsage(cluster) {
		return nil, nil
	}
	var list corev1.PersistentVolumeList
	if err := u.client.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	volumes := map[claimKey]*corev1.PersistentVolume{}
	for i := range list.Items {
		pv := &list.Items[i]
		if claim := pv.Spec.ClaimRef; claim != nil && pv.Status.Phase == corev1.VolumeBound && class.Provisioned(pv, cluster.Spec.DriverName) {
			volumes[claimKey{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}] = pv
		}
	}
	return volumes, nil
}

func (u *usageCounter) count(ctx context.Context, claim claimKey, pv *corev1.PersistentVolume, spec *v1alpha1.MountpointClusterSpec) error {
	// Opening the storage is a list request too.
	if err := u.pace(ctx); err != nil {
		return err
	}
	s, err := u.open(ctx, pv, spec)
	if err != nil {
		return err
	}
	usage, err := s.bucket.Count(ctx, s.MountPrefix(), u.pace)
	if err != nil {
		return err
	}
	u.metrics.usedBytes.WithLabelValues(claim.Namespace, claim.Name).Set(float64(usage.Bytes))
	u.metrics.objects.WithLabelValues(claim.Namespace, claim.Name).Set(float64(usage.Objects))
	return nil
}

// pace waits for the next request's turn, and ends a count that has been switched off.
func (u *usageCounter) pace(ctx context.Context) error {
	if cluster, err := u.cluster(ctx); err == nil && !countsUsage(cluster) {
		return errInterrupted
	}
	return u.limiter.Wait(ctx)
}
