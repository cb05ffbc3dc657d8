package mountpod

import (
	"context"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
)

// collector counts mounts and spares in the cache at each scrape.
type collector struct {
	cache                                  client.Reader
	mounts, withoutPod, withLosses, spares *prometheus.Desc
}

func newCollector(cache client.Reader) *collector {
	return &collector{
		cache:      cache,
		mounts:     prometheus.NewDesc("mountpoint_mounts", "S3Mounts in the cluster.", nil, nil),
		withoutPod: prometheus.NewDesc("mountpoint_mounts_without_pod", "S3Mounts with workloads whose mount pod is missing or not Ready.", nil, nil),
		withLosses: prometheus.NewDesc("mountpoint_mounts_with_losses", "S3Mounts with a loss of written data that is recent and not marked as seen.", nil, nil),
		spares:     prometheus.NewDesc("mountpoint_spares", "Idle mount pods.", []string{"state"}, nil),
	}
}

// Start serves the metrics while this replica leads, so that a sum over replicas is right.
func (c *collector) Start(ctx context.Context) error {
	if err := metrics.Registry.Register(c); err != nil {
		return fmt.Errorf("registering the mount metrics: %w", err)
	}
	defer metrics.Registry.Unregister(c)
	<-ctx.Done()
	return nil
}

func (c *collector) Describe(out chan<- *prometheus.Desc) {
	out <- c.mounts
	out <- c.withoutPod
	out <- c.withLosses
	out <- c.spares
}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	count, err := c.count(ctx)
	if err != nil {
		log.Log.Error(err, "Could not count mounts and spares")
		return
	}
	out <- prometheus.MustNewConstMetric(c.mounts, prometheus.GaugeValue, count.mounts)
	out <- prometheus.MustNewConstMetric(c.withoutPod, prometheus.GaugeValue, count.withoutPod)
	out <- prometheus.MustNewConstMetric(c.withLosses, prometheus.GaugeValue, count.withLosses)
	out <- prometheus.MustNewConstMetric(c.spares, prometheus.GaugeValue, count.readySpares, "ready")
	out <- prometheus.MustNewConstMetric(c.spares, prometheus.GaugeValue, count.otherSpares, "not_ready")
}

type counts struct{ mounts, withoutPod, withLosses, readySpares, otherSpares float64 }

func (c *collector) count(ctx context.Context) (counts, error) {
	var count counts
	cluster, err := lookUp[v1alpha1.MountpointCluster](ctx, c.cache, "", v1alpha1.ClusterName)
	if cluster == nil {
		return count, err
	}
	var pods corev1.PodList
	if err := c.cache.List(ctx, &pods, client.InNamespace(cluster.Spec.MountPods.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return count, err
	}
	ready := map[string]bool{}
	for i := range pods.Items {
		pod := &pods.Items[i]
		// A pod that is being deleted still serves.
		ready[pod.Name] = mountpod.Condition(pod, corev1.PodReady).Status == corev1.ConditionTrue
		if isSpare(pod) && mountpod.Ready(pod) {
			count.readySpares++
		} else if isSpare(pod) {
			count.otherSpares++
		}
	}
	var mounts v1alpha1.S3MountList
	err = c.cache.List(ctx, &mounts, client.UnsafeDisableDeepCopy)
	for i := range mounts.Items {
		spec := &mounts.Items[i].Spec
		count.mounts++
		if len(spec.Workloads) > 0 && (spec.MountPod == nil || !ready[spec.MountPod.Name]) {
			count.withoutPod++
		}
		if len(mounts.Items[i].OpenLosses(time.Now())) > 0 {
			count.withLosses++
		}
	}
	return count, err
}
