package provisioner

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

var _ = Describe("The usage count", func() {
	var (
		bucket  string
		claim   *corev1.PersistentVolumeClaim
		counter *usageCounter
		now     *clocktesting.FakePassiveClock
		counted chan string
		writes  atomic.Int64
	)
	// lead starts a controller that remembers nothing. Its tokens never come back, which shows how many it takes.
	lead := func() {
		p = restart(func(next http.RoundTripper) http.RoundTripper { return countWrites{next, &writes} })
		counter, counted = newUsageCounter(p), make(chan string, 1)
		counter.clock, counter.wake = now, func(name string) { counted <- name }
		counter.routine.limiter, counter.urgent.limiter = rate.NewLimiter(rate.Every(time.Hour), 100), rate.NewLimiter(rate.Every(time.Hour), 100)
	}
	// after lets time pass, and reports whether the volume is then counted.
	after := func(wait time.Duration, pv *corev1.PersistentVolume) bool {
		GinkgoHelper()
		now.SetTime(now.Now().Add(wait))
		Expect(counter.Reconcile(context.Background(), requestFor(pv))).Error().NotTo(HaveOccurred())
		if t := counter.tallies[pv.Name]; t == nil || t.running == nil {
			return false
		}
		Eventually(counted, patience).Should(Receive())
		Expect(counter.Reconcile(context.Background(), requestFor(pv))).Error().NotTo(HaveOccurred())
		return true
	}
	provision := func(parameters params) *corev1.PersistentVolume {
		parameters["bucket"] = bucket
		claim = newClaim(newClass(parameters).Name, func(c *corev1.PersistentVolumeClaim) { c.Spec.Resources.Requests = size("2000") })
		pv := filled(claim)
		server.Put(bucket, pv.Name+"/sized", make([]byte, 1234))
		return pv
	}
	static := func(attributes params, changes ...func(*corev1.PersistentVolume)) *corev1.PersistentVolume {
		claim = newClaim("")
		pv := staticVolume(bucket)
		pv.Spec.CSI.VolumeAttributes, attributes["bucketName"] = attributes, bucket
		pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
		for _, change := range changes {
			change(pv)
		}
		editStatus(create(pv), func() { pv.Status.Phase = corev1.VolumeBound })
		return pv
	}
	mountOf := func(pv *corev1.PersistentVolume) *v1alpha1.S3Mount {
		mount := newMount(v1alpha1.MountSource{VolumeName: pv.Name})
		editStatus(mount, func() { mount.Status.Phase, mount.Status.Published = v1alpha1.MountMounted, []types.UID{"pod"} })
		return mount
	}
	told := func(mount *v1alpha1.S3Mount) *v1alpha1.MountUsage {
		GinkgoHelper()
		fresh, err := find[v1alpha1.S3Mount](context.Background(), admin, "", mount.Name)
		Expect(err).NotTo(HaveOccurred())
		return fresh.Spec.Usage
	}
	recorded := func(pv *corev1.PersistentVolume) *volume.UsageRecord { return volume.UsageOf(volumeNamed(pv.Name)) }
	holds := func(bytes, objects int64) OmegaMatcher {
		return And(HaveField("Bytes", bytes), HaveField("Objects", objects), HaveField("Problem", ""))
	}
	BeforeEach(func() {
		bucket, now = server.NewBucket(), clocktesting.NewFakePassiveClock(time.Now().Truncate(time.Second))
		lead()
	})

	It("is one for all nodes, from the first mount until once after the last", func() {
		pv := provision(params{})
		put(bucket, "other/file")
		Expect(after(time.Hour, pv)).To(BeFalse())
		mounts, requests := []*v1alpha1.S3Mount{mountOf(pv), mountOf(pv)}, proxy.Requests()
		Expect(after(0, pv)).To(BeTrue())
		Expect(proxy.Requests() - requests).To(BeEquivalentTo(2))
		Expect(recorded(pv)).To(holds(1234, 2))
		for _, mount := range mounts {
			Expect(told(mount)).To(And(holds(1234, 2), HaveField("Capacity", int64(2000)), HaveField("Allowance", BeZero())))
			remove(mount)
		}

		server.Put(bucket, pv.Name+"/last", make([]byte, 5000))
		Expect(after(mountedPeriod-time.Second, pv)).To(BeFalse())
		Expect(after(time.Second, pv)).To(BeTrue())
		Expect(recorded(pv)).To(And(holds(6234, 3), HaveField("Full", false), HaveField("CountedAt", BeTemporally("==", now.Now()))))
		Expect(after(time.Hour, pv)).To(BeFalse())
		Expect(events.on(claim)).To(ConsistOf(ContainSubstring(ReasonProvisioningSucceeded)))
		Expect(200 - counter.routine.limiter.Tokens() - counter.urgent.limiter.Tokens()).To(BeNumerically("~", proxy.Requests()-requests, 0.5))
	})

	It("writes nothing while nothing changes, and outlives the controller", func() {
		pv := provision(params{})
		mountOf(pv)
		Expect(after(0, pv)).To(BeTrue())
		before := writes.Load()
		lead()
		Expect(after(time.Second, pv)).To(BeFalse())
		Expect(after(mountedPeriod, pv)).To(BeTrue())
		Expect(writes.Load()).To(Equal(before))

		lead()
		late := mountOf(pv)
		proxy.Cut()
		Expect(counter.Reconcile(context.Background(), requestFor(pv))).Error().NotTo(HaveOccurred())
		Expect(told(late)).To(holds(1234, 2))
		counter.tallyOf(pv.Name, nil)
	})

	It("renews the time of figures that stay the same, on the PersistentVolume alone", func() {
		pv := provision(params{})
		mountOf(pv)
		Expect(after(0, pv)).To(BeTrue())
		before := writes.Load()
		for range recordPeriod / mountedPeriod {
			Expect(after(mountedPeriod, pv)).To(BeTrue())
		}
		counted := now.Now()
		Expect(recorded(pv).CountedAt).To(BeTemporally("==", counted))
		Expect(writes.Load()).To(Equal(before + 1))

		refuseRequests(http.StatusForbidden, "AccessDenied", func(*http.Request) bool { return true })
		Expect(after(recordPeriod, pv)).To(BeTrue())
		Expect(recorded(pv).CountedAt).To(BeTemporally("==", counted))
	})

	It("comes less often after a long listing that has found no objects", func() {
		const pages = 7
		pv := provision(params{})
		mountOf(pv)
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			page, _ := strconv.Atoi(r.URL.Query().Get("continuation-token"))
			_, _ = fmt.Fprintf(w, "<ListBucketResult><IsTruncated>%t</IsTruncated><NextContinuationToken>%d</NextContinuationToken></ListBucketResult>", page+1 < pages, page+1)
		})
		Expect(after(0, pv)).To(BeTrue())
		Expect(recorded(pv)).To(holds(0, 0))
		Expect(after(mountedPeriod+(pages-1)*perWeight-time.Second, pv)).To(BeFalse())
		Expect(after(time.Second, pv)).To(BeTrue())
	})

	It("of a small volume does not wait for the end of a huge one's", func(ctx context.Context) {
		lane := &countLane{limiter: rate.NewLimiter(1000, 1), slots: make(chan struct{}, 1)}
		small := make(chan struct{})
		lane.run(ctx, func(pace func(context.Context) error) {
			go lane.run(ctx, func(func(context.Context) error) { close(small) })
			Eventually(func() <-chan struct{} {
				Expect(pace(ctx)).To(Succeed())
				return small
			}, patience, time.Millisecond).Should(BeClosed())
		})
	})

	It("comes less often as the volume grows", func() {
		pv := provision(params{})
		mountOf(pv)
		Expect(after(0, pv)).To(BeTrue())
		counter.tallies[pv.Name].usage.Objects = 1_000_000
		Expect(after(2*time.Hour+47*time.Minute, pv)).To(BeFalse())
		Expect(after(time.Minute, pv)).To(BeTrue())
	})

	It("has metrics only when asked, also without a mount, and forgets a claim that is gone", func() {
		pv := provision(params{})
		registry := prometheus.NewRegistry()
		Expect(p.metrics.register(registry)).To(Succeed())
		series := func() (int, error) {
			return testutil.GatherAndCount(registry, "mountpoint_claim_used_bytes", "mountpoint_claim_objects", "mountpoint_claim_capacity_bytes")
		}
		values := func() (values []float64) {
			for _, gauge := range []*prometheus.GaugeVec{p.metrics.usedBytes, p.metrics.objects, p.metrics.capacityBytes} {
				values = append(values, testutil.ToFloat64(gauge.WithLabelValues(claim.Namespace, claim.Name)))
			}
			return values
		}
		Expect(after(0, pv)).To(BeFalse())
		Expect(series()).To(BeZero())

		edit(cluster, func() { cluster.Spec.Monitoring.ClaimUsage = true })
		Expect(after(0, pv)).To(BeTrue())
		Expect(values()).To(Equal([]float64{1234, 2, 2000}))
		put(bucket, pv.Name+"/new")
		Expect(after(unmountedPeriod/2, pv)).To(BeFalse())
		Expect(after(unmountedPeriod/2, pv)).To(BeTrue())
		Expect(values()).To(Equal([]float64{1234, 3, 2000}))

		release(pv)
		Expect(after(0, pv)).To(BeFalse())
		Expect(series()).To(BeZero())
	})

	It("leaves out a volume that opts out, and a static one that does not opt in", func() {
		for _, pv := range []*corev1.PersistentVolume{provision(params{"countUsage": "false"}), static(params{})} {
			mount, before, requests := mountOf(pv), writes.Load(), proxy.Requests()
			Expect(after(time.Hour, pv)).To(BeFalse())
			Expect(told(mount)).To(BeNil())
			Expect(writes.Load()).To(Equal(before))
			Expect(proxy.Requests()).To(Equal(requests))
		}
	})

	It("takes no proof for data of a static volume", func() {
		provision(params{})
		Expect(server.List(bucket, store.ProofDirectory)).NotTo(BeEmpty())
		pv := static(params{"countUsage": "true"})
		mountOf(pv)
		Expect(after(0, pv)).To(BeTrue())
		Expect(recorded(pv)).To(holds(1234, 2))
	})

	It("assumes a volume's role", func() {
		account := moveToOtherAccount()
		withRole := func() params { return params{"countUsage": "true", "roleArn": dataRole, "stsEndpoint": account.sts} }
		for _, pv := range []*corev1.PersistentVolume{provision(withRole()), static(withRole())} {
			mountOf(pv)
			Expect(after(0, pv)).To(BeTrue())
			Expect(recorded(pv)).To(holds(1234, 2))
		}
	})

	It("lists an existing bucket with its team's Secret alone", func() {
		edit(cluster, func() { cluster.Spec.Controller.SecretsInAnyNamespace = true })
		secret := create(keysSecret(tenantA, unique("keys"), server.AccessKey, server.SecretKey))
		claim = newClaim(newClass(params{
			class.ParameterExistingBuckets: "true", "countUsage": "true",
			class.ParameterNodePublishSecretName: secret.Name, class.ParameterNodePublishSecretNamespace: "${pvc.namespace}",
		}).Name, naming(bucket))
		Expect(p.tryClaim(claim)).To(Succeed())
		pv := bind(claim)
		mountOf(pv)
		Expect(after(0, pv)).To(BeTrue())
		Expect(recorded(pv)).To(holds(0, 0))

		remove(secret)
		requests := proxy.Requests()
		Expect(after(mountedPeriod, pv)).To(BeTrue())
		Expect(recorded(pv).Problem).To(ContainSubstring(secret.Name + " does not exist"))
		Expect(proxy.Requests()).To(Equal(requests))
	})

	DescribeTable("never lends the driver's identity to a static volume with its own", func(attributes params, secret *corev1.SecretReference, why string) {
		attributes["enforceSize"] = "true"
		pv := static(attributes, func(pv *corev1.PersistentVolume) { pv.Spec.CSI.NodePublishSecretRef = secret })
		mount, requests := mountOf(pv), proxy.Requests()
		Expect(after(0, pv)).To(BeTrue())
		Expect(proxy.Requests()).To(Equal(requests))
		Expect(told(mount)).To(And(HaveField("Problem", ContainSubstring(why)), HaveField("Full", false)))
		Expect(events.on(claim)).To(warning(names.ReasonUsageUnknown, why))
	},
		Entry("of its pods", params{"authenticationSource": "pod"}, nil, "service accounts"),
		Entry("in a Secret", params{}, &corev1.SecretReference{Namespace: tenantA, Name: "keys"}, "secretsInAnyNamespace"),
	)

	Context("with enforceSize", func() {
		var (
			pv          *corev1.PersistentVolume
			mine, other *v1alpha1.S3Mount
		)
		BeforeEach(func() {
			pv = provision(params{"enforceSize": "true"})
			mine, other = mountOf(pv), mountOf(pv)
			Expect(after(0, pv)).To(BeTrue())
			Expect(told(mine)).To(HaveField("Allowance", int64(2000-1234)/2))

			server.Put(bucket, pv.Name+"/more", make([]byte, 1000))
			editStatus(mine, func() { mine.Status.Recount = "first" })
			Expect(after(urgentPerWeight, pv)).To(BeTrue())
			Expect(told(mine)).To(And(HaveField("Full", true), HaveField("Answers", "first")))
			Expect(told(other)).To(And(HaveField("Full", true), HaveField("Answers", "")))
			Expect(events.on(claim)).To(warning(names.ReasonVolumeFull, "delete files, or expand the claim"))
		})

		It("notices a delete by itself", func() {
			server.Put(bucket, pv.Name+"/more", make([]byte, 2000-1234))
			Expect(after(fullPeriod-time.Second, pv)).To(BeFalse())
			Expect(after(time.Second, pv)).To(BeTrue())
			Expect(told(other)).To(And(HaveField("Full", false), HaveField("Allowance", int64(10))))
			Expect(events.on(claim)).To(ContainElement(HavePrefix("Normal " + names.ReasonVolumeHasRoom)))
		})

		It("follows an expansion without a count, under a new leader too", func() {
			lead()
			edit(pv, func() { pv.Spec.Capacity = size("1Mi") })
			Expect(after(0, pv)).To(BeFalse())
			Expect(told(mine)).To(And(HaveField("Full", false), HaveField("Capacity", int64(1<<20)), HaveField("Answers", "first")))
		})

		It("blocks nobody while the count fails", func() {
			refuseRequests(http.StatusForbidden, "AccessDenied", func(*http.Request) bool { return true })
			Expect(after(fullPeriod, pv)).To(BeTrue())
			Expect(told(mine)).To(And(HaveField("Full", false), HaveField("Problem", ContainSubstring("AccessDenied"))))
			before := writes.Load()
			Expect(after(fullPeriod, pv)).To(BeTrue())
			Expect(writes.Load()).To(Equal(before))
			proxy.Restore()
			Expect(after(fullPeriod, pv)).To(BeTrue())
			Expect(told(mine)).To(And(holds(2234, 3), HaveField("Full", true)))
		})

		It("slows a mount down that asks without end, and still answers it", func() {
			const span = 24 * time.Second
			counter.urgent.limiter.SetLimit(rate.Inf)
			counts, answered := 0, true
			for range span / urgentPerWeight {
				if answered {
					Expect(admin.Get(context.Background(), client.ObjectKeyFromObject(mine), mine)).To(Succeed())
					editStatus(mine, func() { mine.Status.Recount = strconv.Itoa(counts) })
				}
				if answered = after(urgentPerWeight, pv); answered {
					counts++
				}
			}
			Expect(counts).To(BeNumerically("~", askedBurst+int(span/askedPeriod), 1))
		})

		It("does not answer with a count that began before the question", func(ctx context.Context) {
			now.SetTime(now.Now().Add(fullPeriod))
			Expect(counter.Reconcile(ctx, requestFor(pv))).Error().NotTo(HaveOccurred())
			Eventually(counted, patience).Should(Receive())
			editStatus(mine, func() { mine.Status.Recount = "second" })
			Expect(after(0, pv)).To(BeFalse())
			Expect(told(mine).Answers).To(Equal("first"))
			Expect(after(urgentPerWeight, pv)).To(BeTrue())
			Expect(admin.Get(ctx, client.ObjectKeyFromObject(mine), mine)).To(Succeed())
			Expect(mine.AwaitsCount()).To(BeFalse())
		})
	})
})

// countWrites counts the requests that would change something in the API server.
type countWrites struct {
	next   http.RoundTripper
	writes *atomic.Int64
}

func (c countWrites) RoundTrip(r *http.Request) (*http.Response, error) {
	if isWrite(r) {
		c.writes.Add(1)
	}
	return c.next.RoundTrip(r)
}
