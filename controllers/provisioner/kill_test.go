package provisioner

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func lostAnswer() http.ResponseWriter { return httptest.NewRecorder() }

// killedAt runs a controller whose write number step, to the API server or the store, takes effect
// and is its last act. Only writes change what a successor finds, so these are all the places to die.
// It reports whether the controller got that far.
func killedAt(step int32, run func(context.Context, *provisioner)) bool {
	ctx, kill := context.WithCancel(context.Background())
	defer kill()
	var writes atomic.Int32
	fatal := func(r *http.Request) bool { return isWrite(r) && writes.Add(1) == step }
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if !fatal(r) {
			next.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(lostAnswer(), r)
		kill()
		panic(http.ErrAbortHandler)
	})
	defer proxy.Restore()
	run(ctx, restart(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if ctx.Err() != nil || !fatal(r) {
				return next.RoundTrip(r)
			}
			if response, err := next.RoundTrip(r); err == nil {
				_ = response.Body.Close()
			}
			kill()
			return nil, ctx.Err()
		})
	}))
	return ctx.Err() != nil
}

// resume does what a new leader does with the intent records.
func resume() {
	GinkgoHelper()
	p = restart()
	keys, err := p.unfinishedClaims(context.Background())
	Expect(err).NotTo(HaveOccurred())
	for _, key := range keys {
		Expect(p.reconcileClaim(context.Background(), key)).To(BeZero())
	}
}

// atEachStep calls attempt with 1, 2, ... until the controller outlives the step, and returns how many steps there are.
func atEachStep(attempt func(step int32) (killed bool)) int {
	for step := int32(1); ; step++ {
		By(fmt.Sprintf("killing the controller at write %d", step))
		if !attempt(step) {
			return int(step) - 1
		}
	}
}

// stepCounts are the writes of each kind of work, and show that the loops leave none out.
// Removing a bucket takes more while the server still has its emptied directories.
type stepCounts struct{ provision, undo, reclaim int }

var _ = DescribeTableSubtree("A controller that is killed", func(ownBucket bool, steps stepCounts) {
	var className, bucket string
	BeforeEach(func() {
		parameters := params{}
		if !ownBucket {
			bucket = server.NewBucket()
			parameters["bucket"] = bucket
		}
		className = newClass(parameters).Name
	})
	locationOf := func(claim *corev1.PersistentVolumeClaim) class.Location {
		if ownBucket {
			return class.Location{Bucket: class.VolumeName(claim.UID)}
		}
		return class.Location{Bucket: bucket, Prefix: class.VolumeName(claim.UID) + "/"}
	}
	provisionUntil := func(step int32, claim *corev1.PersistentVolumeClaim) bool {
		return killedAt(step, func(ctx context.Context, doomed *provisioner) { _, _ = doomed.reconcileClaim(ctx, keyOf(claim)) })
	}

	It("at each step of provisioning is followed by one that makes one volume, which can be reclaimed", func() {
		Expect(atEachStep(func(step int32) bool {
			claim := newClaim(className)
			killed := provisionUntil(step, claim)
			resume()
			pv := filled(claim)
			Expect(volumes()).To(HaveLen(1))
			Expect(intents()).To(BeEmpty())
			expectReclaimed(release(pv))
			return killed
		})).To(Equal(steps.provision))
	})

	It("at each step of provisioning leaks nothing when the claim is deleted meanwhile", func() {
		Expect(atEachStep(func(step int32) bool {
			claim := newClaim(className)
			killed := provisionUntil(step, claim)
			remove(claim)
			resume()
			if pv := volumeOf(claim); pv != nil {
				expectReclaimed(release(pv))
			}
			Expect(volumes()).To(BeEmpty())
			expectNothingAt(locationOf(claim))
			return killed
		})).To(Equal(steps.provision))
	})

	It("at each step of undoing a provisioning leaks nothing", func() {
		Expect(atEachStep(func(step int32) bool {
			claim := newClaim(className)
			Expect(provisionUntil(int32(steps.provision-2), claim)).To(BeTrue())
			remove(claim)
			killed := provisionUntil(step, claim)
			resume()
			expectNothingAt(locationOf(claim))
			return killed
		})).To(BeNumerically(">=", steps.undo))
	})

	DescribeTable("at each step of reclaiming leaves no data and no finalizer", func(deleteVolume bool) {
		Expect(atEachStep(func(step int32) bool {
			pv := release(filled(newClaim(className)))
			killed := killedAt(step, func(ctx context.Context, doomed *provisioner) { _, _ = doomed.reconcileVolume(ctx, requestFor(pv)) })
			if deleteVolume && volumeNamed(pv.Name) != nil {
				remove(pv)
			}
			resume()
			expectReclaimed(pv)
			return killed
		})).To(BeNumerically(">=", steps.reclaim))
	}, Entry("by itself", false), Entry("when the volume is deleted meanwhile", true))

	It("just after making a volume is followed by one that keeps the data, though claim and volume have gone", func() {
		claim := newClaim(className)
		Expect(provisionUntil(int32(steps.provision-1), claim)).To(BeTrue())
		Expect(intents()).To(HaveLen(1))
		pv, location := volumeOf(claim), locationOf(claim)
		put(location.Bucket, location.MountPrefix()+"file")
		edit(pv, func() { pv.Finalizers = nil })
		remove(claim)
		remove(pv)
		resume()
		Expect(intents()).To(BeEmpty())
		Expect(server.List(location.Bucket, location.MountPrefix())).To(HaveLen(1))
	})

	It("leaves a record on which a cluster restored from its backup does not act", func() {
		claim := newClaim(className)
		Expect(provisionUntil(int32(steps.provision-2), claim)).To(BeTrue())
		remove(claim)
		requests := proxy.Requests()
		Expect(inAnotherCluster().tryClaim(claim)).To(Succeed())
		Expect(proxy.Requests()).To(Equal(requests))
		Expect(intents()).To(BeEmpty())
	})
},
	Entry("with a prefix per claim", false, stepCounts{provision: 4, undo: 2, reclaim: 5}),
	Entry("with a bucket per claim", true, stepCounts{provision: 5, undo: 3, reclaim: 8}),
)
