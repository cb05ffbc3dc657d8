package bench

import (
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

var _ = Describe("Provisioning", func() {
	It("of 200 claims at once", func(ctx SpecContext) {
		const burst = 200
		bucket := f.S3.NewBucket()
		f.Create(&storagev1.StorageClass{
			ObjectMeta: metav1.ObjectMeta{Name: "bench"}, Provisioner: framework.DriverName, Parameters: map[string]string{class.ParameterBucket: bucket},
		})
		// bindAll returns how long it is from the first creation until the watch has shown all claims bound.
		bindAll := func(count int) float64 {
			watchClaims := func() watch.Interface {
				changes, err := f.Client.Watch(ctx, &corev1.PersistentVolumeClaimList{}, client.InNamespace(f.Namespace))
				Expect(err).NotTo(HaveOccurred())
				return changes
			}
			changes := watchClaims()
			defer func() { changes.Stop() }()
			start := time.Now()
			var creators errgroup.Group
			for i := range count {
				creators.Go(func() error { return f.Client.Create(ctx, benchClaim(i)) })
			}
			for bound := map[string]bool{}; len(bound) < count; {
				select {
				case change, open := <-changes.ResultChan():
					if !open {
						// The API server ends a watch that falls behind. A new one starts with every claim.
						changes = watchClaims()
					}
					if claim, ok := change.Object.(*corev1.PersistentVolumeClaim); ok && claim.Status.Phase == corev1.ClaimBound {
						bound[claim.Name] = true
					}
				case <-time.After(framework.Timeout):
					Fail(fmt.Sprintf("only %d of %d claims were bound: %v", len(bound), count, creators.Wait()))
				}
			}
			return time.Since(start).Seconds()
		}
		reclaimAll := func() float64 {
			start := time.Now()
			Expect(f.Client.DeleteAllOf(ctx, &corev1.PersistentVolumeClaim{}, client.InNamespace(f.Namespace))).To(Succeed())
			Eventually(func() (int, error) {
				var volumes corev1.PersistentVolumeList
				err := f.Client.List(ctx, &volumes, client.Limit(1))
				return len(volumes.Items), err
			}, 5*time.Minute).Should(BeZero())
			Expect(f.S3.List(bucket, "")).To(BeEmpty())
			return time.Since(start).Seconds()
		}

		bindAll(1) // The S3 server is slow on a bucket's first write.
		reclaimAll()
		var binding, reclaiming []float64
		for range samples(3) {
			binding = append(binding, bindAll(burst))
			reclaiming = append(reclaiming, reclaimAll())
		}
		recordMedian(fmt.Sprintf("%d claims made at once, until all are Bound", burst), binding, "s")
		recordMedian(fmt.Sprintf("%d claims deleted at once, until all volumes are gone", burst), reclaiming, "s")
	})
})

func benchClaim(i int) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: fmt.Sprintf("claim-%d", i)},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: new("bench"),
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
		},
	}
}
