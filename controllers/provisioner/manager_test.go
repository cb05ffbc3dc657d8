package provisioner

import (
	"context"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// patience is shorter than every period at which the provisioner looks again by itself.
const patience = 25 * time.Second

// startManager replaces p with a controller that has a cache and watches.
func startManager() {
	GinkgoHelper()
	mgr, err := manager.New(asController, manager.Options{
		Scheme: api.Scheme, Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	Expect(err).NotTo(HaveOccurred())
	p = newProvisioner(Options{Namespace: system}, mgr.GetClient(), mgr.GetAPIReader(), events)
	p.pace = testPace
	Expect(p.addTo(context.Background(), mgr)).To(Succeed())
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- mgr.Start(ctx) }()
	DeferCleanup(func() error {
		stop()
		return <-done
	})
}

func eventuallyBound(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	GinkgoHelper()
	Eventually(volumeOf, patience).WithArguments(claim).ShouldNot(BeNil())
	return bind(claim)
}

var _ = Describe("The running provisioner", func() {
	var bucket string
	BeforeEach(func() { bucket = server.NewBucket() })

	It("takes a claim that came before its class through a resize to its reclaim", func(ctx context.Context) {
		claim := newClaim("later")
		startManager()
		Eventually(events.on, patience).WithArguments(claim).Should(warning(ReasonProvisioningFailed, `the StorageClass "later" does not exist`))
		source := newClass(params{"bucket": bucket}, named("later"))
		pv := eventuallyBound(claim)

		editStatus(claim, func() {
			claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, Capacity: pv.Spec.Capacity}
		})
		edit(claim, func() { claim.Spec.Resources.Requests = size("2Ti") })
		Eventually(events.on, patience).WithArguments(claim).Should(ContainElement(ContainSubstring(ReasonResized)))
		Expect(admin.Get(ctx, client.ObjectKeyFromObject(claim), claim)).To(Succeed())
		Expect(claim.Status.Capacity).To(BeComparableTo(size("2Ti")))
		Expect(claim.Status.AllocatedResources).To(BeComparableTo(size("2Ti")))
		Expect(volumeOf(claim).Spec.Capacity).To(BeComparableTo(size("2Ti")))

		put(bucket, pv.Name+"/file")
		mount := newMount(v1alpha1.MountSource{VolumeName: pv.Name})
		Eventually(p.checkUnmounted, patience).WithArguments(ctx, pv).ShouldNot(Succeed())
		remove(source)
		release(pv)
		Eventually(events.on, patience).WithArguments(pv).Should(ContainElement(ContainSubstring(ReasonReclaimWaiting)))
		editStatus(mount, func() { mount.Status.Phase = v1alpha1.MountReleased })
		Eventually(volumes, patience).Should(BeEmpty())
		Expect(server.List(bucket, "")).To(BeEmpty())
	})

	It("finds what a dead leader left for a claim that is gone", func() {
		claim := newClaim(newClass(nil).Name)
		Expect(killedAt(2, func(ctx context.Context, doomed *provisioner) { _, _ = doomed.reconcileClaim(ctx, keyOf(claim)) })).To(BeTrue())
		Expect(server.Buckets()).To(ContainElement(class.VolumeName(claim.UID)))
		remove(claim)
		startManager()
		Eventually(intents, patience).Should(BeEmpty())
		Expect(server.Buckets()).NotTo(ContainElement(class.VolumeName(claim.UID)))
	})

	It("undoes what is unfinished when a teardown starts, whether or not the claim is there", func() {
		startManager()
		Eventually(events.on, patience).WithArguments(newClaim("absent")).ShouldNot(BeEmpty())
		refuseRequests(http.StatusForbidden, "AccessDenied", func(r *http.Request) bool {
			return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".json")
		})
		source := newClass(nil)
		waiting := newClaim(source.Name)
		Eventually(events.on, patience).WithArguments(waiting).Should(warning(ReasonProvisioningFailed, "AccessDenied"))
		Expect(server.Buckets()).To(ContainElement(class.VolumeName(waiting.UID)))
		// A dead leader's last write can arrive after its successor has looked.
		gone := waiting.DeepCopy()
		gone.Name, gone.UID = "gone", "gone"
		planned, err := p.plan(context.Background(), gone, cluster)
		Expect(err).NotTo(HaveOccurred())
		Expect(p.writeIntent(context.Background(), planned, nil, nil)).NotTo(BeNil())

		editStatus(cluster, func() { cluster.Status.TeardownStarted = new(metav1.Now()) })
		Eventually(intents, patience).Should(BeEmpty())
		Expect(server.Buckets()).NotTo(ContainElement(class.VolumeName(waiting.UID)))
	})

	It("tries a refused claim again, at growing intervals", func() {
		const refusals = 4
		attempts := make(chan time.Time, 100)
		refuseRequests(http.StatusForbidden, "AccessDenied", func(r *http.Request) bool {
			if isWrite(r) {
				attempts <- time.Now()
			}
			return isWrite(r) && len(attempts) <= refusals
		})
		startManager()
		source := newClass(params{"bucket": bucket})
		// Once one claim has been answered the watches are running, and only the sweep and the class can still bring an attempt early.
		Eventually(events.on, patience).WithArguments(newClaim("absent")).ShouldNot(BeEmpty())
		eventuallyBound(newClaim(source.Name))
		first, _, _, _, last := <-attempts, <-attempts, <-attempts, <-attempts, <-attempts
		// Equal pauses would add up to four times the first.
		Expect(last.Sub(first)).To(BeNumerically(">=", 5*firstRetry))
	})

	It("reclaims 25,000 objects in constant memory while other claims bind", Label("long"), func() {
		const objects, allowedGrowth = 25000, 2 << 20
		startManager()
		source := newClass(params{"bucket": bucket})
		pv := eventuallyBound(newClaim(source.Name))
		// With keys this long, keeping them all would take three times the allowed growth.
		putAll(bucket, numbered(pv.Name+"/"+strings.Repeat("k", 200), objects))

		pages, proceed := make(chan struct{}), make(chan struct{})
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if isBulkDelete(r) && r.ContentLength > 10000 {
				pages <- struct{}{}
				<-proceed
			}
			next.ServeHTTP(w, r)
		})
		release(pv)
		var heaps []uint64
		for page := range objects / 1000 {
			Eventually(pages, time.Minute).Should(Receive())
			if page%5 == 0 {
				eventuallyBound(newClaim(source.Name))
			}
			heaps = append(heaps, liveHeap())
			proceed <- struct{}{}
		}
		Eventually(volumeNamed, patience).WithArguments(pv.Name).Should(BeNil())
		expectNothingAt(class.LocationOf(pv))
		Expect(testutil.ToFloat64(p.metrics.reclaimedObjects)).To(BeEquivalentTo(objects))
		AddReportEntry("live heap at each page", heaps)
		Expect(slices.Max(heaps)).To(BeNumerically("<", heaps[0]+allowedGrowth))
	})
})

func putAll(bucket string, keys []string) {
	var workers sync.WaitGroup
	for share := range slices.Chunk(keys, len(keys)/8+1) {
		workers.Go(func() {
			defer GinkgoRecover()
			put(bucket, share...)
		})
	}
	workers.Wait()
}

func liveHeap() uint64 {
	runtime.GC()
	runtime.GC() // Pools are emptied by the second collection.
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}
