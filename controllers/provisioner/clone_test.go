package provisioner

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// testPace copies one thing at a time, so that each step can be told from the next.
var testPace = copyPace{turn: time.Minute, watch: 20 * time.Millisecond, copier: store.Copier{Threshold: 5 << 20, PartSize: 5 << 20, Parallel: 1}}

var sampleFiles = params{"a b+c": "1", "dir/größe%?#": "22"}

func isCopy(r *http.Request) bool { return r.Header.Get("X-Amz-Copy-Source") != "" }

func write(at class.Location, files params) {
	GinkgoHelper()
	for name, text := range files {
		server.Put(at.Bucket, at.MountPrefix()+name, []byte(text))
	}
}

func filesAt(s3 *testenv.S3, at class.Location) params {
	GinkgoHelper()
	files := params{}
	for _, key := range s3.List(at.Bucket, at.MountPrefix()) {
		data, err := s3.Get(at.Bucket, key)
		Expect(err).NotTo(HaveOccurred())
		files[strings.TrimPrefix(key, at.MountPrefix())] = string(data)
	}
	return files
}

// newSource returns a bound claim of a class, which holds sampleFiles.
func newSource(className string) *corev1.PersistentVolumeClaim {
	GinkgoHelper()
	claim := newClaim(className)
	Expect(restart().tryClaim(claim)).To(Succeed())
	write(class.LocationOf(bind(claim)), sampleFiles)
	editStatus(claim, func() { claim.Status.Phase = corev1.ClaimBound })
	return claim
}

// claimOn returns a bound claim of a static volume.
func claimOn(pv *corev1.PersistentVolume) *corev1.PersistentVolumeClaim {
	GinkgoHelper()
	claim := newClaim("", func(claim *corev1.PersistentVolumeClaim) { claim.Spec.VolumeName = pv.Name })
	pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	create(pv)
	editStatus(claim, func() { claim.Status.Phase = corev1.ClaimBound })
	return claim
}

func cloneOf(name string) func(*corev1.PersistentVolumeClaim) {
	return func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: kindClaim, Name: name}
	}
}

func expectCopied(claim *corev1.PersistentVolumeClaim, files params) *corev1.PersistentVolume {
	GinkgoHelper()
	Expect(p.tryClaim(claim)).To(Succeed())
	pv := bind(claim)
	Expect(filesAt(server, class.LocationOf(pv))).To(Equal(files))
	Expect(intents()).To(BeEmpty())
	return pv
}

// refuseCopiesAfter lets so many copies through. It returns the count of all that were asked for.
func refuseCopiesAfter(allowed int32) *atomic.Int32 {
	var copies atomic.Int32
	refuseRequests(http.StatusForbidden, "AccessDenied", func(r *http.Request) bool { return isCopy(r) && copies.Add(1) > allowed })
	return &copies
}

var _ = Describe("A clone", func() {
	var (
		bucket, className string
		source            *corev1.PersistentVolumeClaim
	)
	at := func(claim *corev1.PersistentVolumeClaim) class.Location {
		return class.Location{Bucket: bucket, Prefix: class.VolumeName(claim.UID) + "/"}
	}
	// halfDone returns a clone that has one of its two objects.
	halfDone := func() *corev1.PersistentVolumeClaim {
		GinkgoHelper()
		claim := newClaim(className, cloneOf(source.Name))
		refuseCopiesAfter(1)
		Expect(p.tryClaim(claim)).NotTo(Succeed())
		Expect(filesAt(server, at(claim))).To(HaveLen(1))
		Expect(volumeOf(claim)).To(BeNil())
		proxy.Restore()
		return claim
	}
	BeforeEach(func() {
		bucket = server.NewBucket()
		className = newClass(params{"bucket": bucket}).Name
		source = newSource(className)
	})

	It("has its source's files, between prefixes and buckets, and is reclaimed like any volume", func() {
		own := newClaim(newClass(nil).Name, cloneOf(source.Name))
		first := expectCopied(own, sampleFiles)
		Expect(events.on(own)).To(ContainElement(HaveSuffix(`Copying copying the claim "` + source.Name + `": 2 of 2 objects, 3 B of 3 B`)))
		second := expectCopied(newClaim(className, func(claim *corev1.PersistentVolumeClaim) {
			claim.Spec.DataSourceRef = &corev1.TypedObjectReference{Kind: kindClaim, Name: own.Name}
		}), sampleFiles)
		expectReclaimed(release(first))
		expectReclaimed(release(second))
		Expect(filesAt(server, at(source))).To(Equal(sampleFiles))
		Expect(testutil.CollectAndCount(p.metrics.copyObjects)).To(BeZero())
	})

	It("of a whole bucket does not hold itself", func() {
		claim := newClaim(className, cloneOf(claimOn(staticVolume(bucket)).Name))
		Expect(p.tryClaim(claim)).To(Succeed())
		files := filesAt(server, class.LocationOf(bind(claim)))
		Expect(files).To(HaveKeyWithValue(at(source).Prefix+"a b+c", "1"))
		Expect(files).NotTo(HaveKey(HavePrefix(at(claim).Prefix)))
	})

	It("names what is wrong with its source, and makes nothing", func() {
		before := server.List(bucket, "")
		expectRefused(newClaim(className, cloneOf("absent")), `the source claim "absent" does not exist`)
		expectRefused(newClaim(className, cloneOf(newClaim(className).Name)), "is not bound")
		expectRefused(newClaim(className, cloneOf(source.Name), func(c *corev1.PersistentVolumeClaim) { c.Spec.Resources.Requests = size("1Gi") }),
			"a request of at least 1500000000")
		expectRefused(newClaim(className, cloneOf(claimOn(staticVolume(bucket, "endpoint-url=http://127.0.0.1:1")).Name)), "a copy is made inside one store")
		expectRefused(newClaim(className, cloneOf(claimOn(staticVolume("no-such-bucket")).Name)), "NoSuchBucket")
		foreign := staticVolume(bucket)
		foreign.Spec.CSI.Driver = "other.example.com"
		expectRefused(newClaim(className, cloneOf(claimOn(foreign).Name)), "is not a volume of the driver")
		Expect(server.List(bucket, "")).To(Equal(before))
	})

	It("reaches no other namespace, and no volume that a claim merely names", func(ctx context.Context) {
		expectRefused(newClaim(className, cloneOf(source.Name), called(tenantB, "clone")), `does not exist in the namespace "tenant-b"`)
		newClaim(className, called(tenantB, "named"), func(c *corev1.PersistentVolumeClaim) { c.Spec.VolumeName = source.Spec.VolumeName })
		expectRefused(newClaim(className, cloneOf("named"), called(tenantB, "second")), "is not bound")
		// The API server drops this field unless a feature gate is on.
		across := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: tenantB}}
		across.Spec.DataSourceRef = &corev1.TypedObjectReference{Kind: kindClaim, Name: source.Name, Namespace: new(tenantA)}
		Expect(p.originOf(ctx, across, driverName)).Error().To(MatchError(ContainSubstring("from one namespace to another")))
	})

	It("of a volume with its pods' identity waits for an admin's word", func() {
		pv := staticVolume(bucket, "prefix="+at(source).Prefix)
		pv.Spec.CSI.VolumeAttributes["authenticationSource"] = "pod"
		claim := newClaim(className, cloneOf(claimOn(pv).Name))
		expectRefused(claim, "kubectl annotate pv "+pv.Name+" mountpoint-operator.io/allow-copies=true")
		edit(pv, func() { pv.Annotations = params{class.AnnotationAllowCopies: "true"} })
		expectCopied(claim, sampleFiles)
	})

	It("shows its progress and its trouble, holds its source, and goes on where it stopped", func() {
		claim := halfDone()
		Expect(events.on(claim)).To(And(ContainElement(ContainSubstring("1 of 2 objects, 1 B of 3 B")), warning(ReasonProvisioningFailed, "s3:GetObject on the source")))
		Expect(testutil.ToFloat64(p.metrics.copyBytes.WithLabelValues(class.VolumeName(claim.UID), kindClaim, tenantA, claim.Name, "total"))).To(Equal(3.0))
		held := release(volumeOf(source))
		expectKept(held, bucket, "is being copied for the PersistentVolumeClaim tenant-a/"+claim.Name)
		newClaim(className, called(tenantA, source.Name))
		remove(&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: className}})
		copies := refuseCopiesAfter(100)
		p = restart()
		expectCopied(claim, sampleFiles)
		Expect(copies.Load()).To(BeEquivalentTo(1))
		expectReclaimed(held)
	})

	It("says how far it has come when it fails, however soon after its last event", func() {
		claim := newClaim(className, cloneOf(source.Name))
		p.pace.watch = 500 * time.Millisecond
		var copies atomic.Int32
		refuseRequests(http.StatusForbidden, "AccessDenied", func(r *http.Request) bool {
			defer GinkgoRecover()
			if !isCopy(r) {
				return false
			}
			Eventually(events.on, "30s").WithArguments(claim).Should(ContainElement(ContainSubstring("Copying")))
			return copies.Add(1) > 1
		})
		Expect(p.tryClaim(claim)).NotTo(Succeed())
		Expect(events.on(claim)).To(ContainElement(HaveSuffix("1 of 2 objects, 1 B of 3 B")))
	})

	It("gives up its worker after a turn, and outlasts a store that goes away", func(ctx context.Context) {
		claim := newClaim(className, cloneOf(source.Name))
		p.pace.turn = time.Nanosecond
		write(at(source), params{"third": "3"})
		Expect(p.reconcileClaim(ctx, keyOf(claim))).To(HaveField("RequeueAfter", time.Millisecond))
		Expect(events.on(claim)).NotTo(ContainElement(HavePrefix("Warning")))
		Expect(filesAt(server, at(claim))).To(HaveLen(1))
		proxy.Cut()
		Expect(p.tryClaim(claim)).To(MatchError(ContainSubstring("unreachable")))
		p.pace = testPace
		copies := refuseCopiesAfter(100)
		expectCopied(claim, filesAt(server, at(source)))
		Expect(copies.Load()).To(BeEquivalentTo(2))
	})

	It("waits for an archived object, and names it", func() {
		claim := newClaim(className, cloneOf(source.Name))
		refuseRequests(http.StatusForbidden, "InvalidObjectState", isCopy)
		Expect(p.tryClaim(claim)).NotTo(Succeed())
		Expect(events.on(claim)).To(And(warning(ReasonProvisioningFailed, `the object "a b+c"`), warning(ReasonProvisioningFailed, "restore it in the store")))
		Expect(volumeOf(claim)).To(BeNil())
	})

	It("leaves nothing after a teardown, and starts anew after the next installation", func() {
		claim := halfDone()
		editStatus(cluster, func() { cluster.Status.TeardownStarted = new(metav1.Now()) })
		Expect(p.tryClaim(claim)).To(Succeed())
		expectNothingAt(at(claim))
		editStatus(cluster, func() { cluster.Status.TeardownStarted = nil })
		expectCopied(claim, sampleFiles)
	})

	It("does not go on from a copy that it has begun to delete", func() {
		claim := halfDone()
		editStatus(cluster, func() { cluster.Status.TeardownStarted = new(metav1.Now()) })
		refuseRequests(http.StatusForbidden, "AccessDenied", isWrite)
		Expect(p.tryClaim(claim)).NotTo(Succeed())
		editStatus(cluster, func() { cluster.Status.TeardownStarted = nil })
		copies := refuseCopiesAfter(100)
		expectCopied(claim, sampleFiles)
		Expect(copies.Load()).To(BeEquivalentTo(2))
	})

	DescribeTable("that is unfinished and deleted keeps its objects", func(spoil func(*corev1.PersistentVolumeClaim)) {
		claim := halfDone()
		remove(claim)
		spoil(claim)
		_ = p.tryClaim(claim)
		Expect(filesAt(server, at(claim))).To(HaveLen(1))
	},
		Entry("if the proof is not its own", func(claim *corev1.PersistentVolumeClaim) {
			put(bucket, store.ProofDirectory+at(claim).Prefix+".owner.json")
		}),
		Entry("while a volume points to them", func(claim *corev1.PersistentVolumeClaim) { create(staticVolume(bucket, "prefix="+at(claim).Prefix)) }),
		Entry("if the record comes from a backup", func(*corev1.PersistentVolumeClaim) {
			record := intents()[0]
			remove(&record)
			record.UID, record.ResourceVersion = "", ""
			create(&record)
		}))

	Context("whose controller has died with a request under way", func() {
		var claim *corev1.PersistentVolumeClaim
		BeforeEach(func() {
			claim = newClaim(className, cloneOf(source.Name))
			Expect(killedAt(4, func(ctx context.Context, doomed *provisioner) { _, _ = doomed.reconcileClaim(ctx, keyOf(claim)) })).To(BeTrue())
			p.pace.settle = time.Hour
		})
		expectWaitThenSkipIt := func(ctx context.Context) {
			GinkgoHelper()
			Expect(p.reconcileClaim(ctx, keyOf(claim))).To(HaveField("RequeueAfter", BeNumerically(">", time.Minute)))
			record, err := p.readIntent(ctx, class.VolumeName(claim.UID))
			Expect(err).NotTo(HaveOccurred())
			record.copy.Settled = time.Now()
			Expect(p.saveIntent(ctx, record)).To(Succeed())
		}

		It("is not handed over before that has ended", func(ctx context.Context) {
			expectWaitThenSkipIt(ctx)
			Expect(volumeOf(claim)).To(BeNil())
			expectCopied(claim, sampleFiles)
		})

		It("deletes what that leaves behind", func(ctx context.Context) {
			remove(claim)
			expectWaitThenSkipIt(ctx)
			put(bucket, at(claim).Prefix+"late")
			Expect(p.tryClaim(claim)).To(Succeed())
			expectNothingAt(at(claim))
		})
	})

	It("that is under way holds up no other claim, and leaves nothing when it is deleted", func() {
		var arrived atomic.Int32
		gate := make(chan struct{})
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if isCopy(r) {
				arrived.Add(1)
				<-gate
			}
			next.ServeHTTP(w, r)
		})
		var clones []*corev1.PersistentVolumeClaim
		for range provisionWorkers {
			clones = append(clones, newClaim(className, cloneOf(source.Name)))
		}
		startManager()
		func() {
			defer close(gate)
			Eventually(arrived.Load, patience).Should(BeEquivalentTo(provisionWorkers))
			eventuallyBound(newClaim(className))
			for _, claim := range clones {
				remove(claim)
			}
		}()
		Eventually(intents, patience).Should(BeEmpty())
		for _, claim := range clones {
			expectNothingAt(at(claim))
		}
	})

	Context("that is stopped at each step", Label("long"), func() {
		files := params{"large": strings.Repeat("x", 5<<20+1), "small": "1"}
		BeforeEach(func() {
			write(class.Location{Bucket: bucket, Prefix: "static/"}, files)
			source = claimOn(staticVolume(bucket, "prefix=static/"))
		})
		cloneUntil := func(step int32) (*corev1.PersistentVolumeClaim, bool) {
			claim := newClaim(className, cloneOf(source.Name))
			return claim, killedAt(step, func(ctx context.Context, doomed *provisioner) { _, _ = doomed.reconcileClaim(ctx, keyOf(claim)) })
		}
		same := func(claim *corev1.PersistentVolumeClaim) bool {
			found := filesAt(server, at(claim))
			return len(found) == 2 && found["large"] == files["large"] && found["small"] == files["small"]
		}

		It("is finished by the next controller, and is never given out before", func() {
			Expect(atEachStep(func(step int32) bool {
				claim, killed := cloneUntil(step)
				Expect(volumeOf(claim) == nil || same(claim)).To(BeTrue())
				resume()
				Expect(p.tryClaim(claim)).To(Succeed())
				Expect(same(claim)).To(BeTrue())
				Expect(server.Uploads(bucket, "")).To(BeEmpty())
				expectReclaimed(release(bind(claim)))
				return killed
			})).To(BeNumerically(">=", 13))
		})

		It("by a store that dies before it answers goes on, and copies nothing twice", func() {
			Expect(atEachStep(func(step int32) bool {
				claim := newClaim(className, cloneOf(source.Name))
				var writes, copies atomic.Int32
				var dead atomic.Bool
				proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
					if dead.Load() {
						panic(http.ErrAbortHandler)
					}
					if isCopy(r) {
						copies.Add(1)
					}
					if isWrite(r) && writes.Add(1) == step {
						next.ServeHTTP(lostAnswer(), r)
						dead.Store(true)
						panic(http.ErrAbortHandler)
					}
					next.ServeHTTP(w, r)
				})
				err := p.tryClaim(claim)
				died := dead.Swap(false)
				Expect(err != nil).To(Equal(died))
				Expect(volumeOf(claim) == nil).To(Equal(died))
				Expect(p.tryClaim(claim)).To(Succeed())
				Expect(same(claim)).To(BeTrue())
				Expect(copies.Load()).To(BeEquivalentTo(3), "two parts and a small object")
				Expect(server.Uploads(bucket, "")).To(BeEmpty())
				proxy.Restore()
				expectReclaimed(release(bind(claim)))
				return died
			})).To(BeNumerically(">=", 6))
		})

		It("leaves nothing, or else a volume that shows it, when the claim is deleted meanwhile", func() {
			retained := 0
			atEachStep(func(step int32) bool {
				claim, killed := cloneUntil(step)
				remove(claim)
				resume()
				if pv := volumeOf(claim); pv != nil {
					Expect(same(claim)).To(BeTrue())
					if pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRetain {
						retained++
						edit(pv, func() { pv.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete })
					}
					expectReclaimed(release(pv))
				}
				expectNothingAt(at(claim))
				Expect(server.Uploads(bucket, "")).To(BeEmpty())
				return killed
			})
			Expect(retained).To(Equal(1), "only between the record of the offer and the volume")
		})
	})
})

var _ = Describe("A clone on MinIO", Ordered, func() {
	var (
		minio             *testenv.S3
		bucket, className string
	)
	BeforeAll(func() {
		minio = testenv.StartEncryptingS3()
		bucket = minio.NewBucket()
		minio.Put(bucket, "set/open/file", []byte("open"))
		minio.Put(bucket, "set/secret/file", []byte("secret"))
	})
	BeforeEach(func() {
		edit(cluster, func() { cluster.Spec.S3.Endpoint = minio.Endpoint })
		className = newClass(params{"bucket": bucket}).Name
	})

	It("has only what a static volume's own keys can read", func(ctx context.Context) {
		// These keys list all, and read only under set/open/.
		session, err := sts.New(sts.Options{BaseEndpoint: &minio.Endpoint, Region: testenv.Region, Credentials: minio.Client.Options().Credentials}).
			AssumeRole(ctx, &sts.AssumeRoleInput{RoleArn: new("arn:aws:iam::000000000000:role/any"), RoleSessionName: new("narrow"), Policy: new(
				`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":["s3:ListBucket"],"Resource":["arn:aws:s3:::` + bucket + `"]},` +
					`{"Effect":"Allow","Action":["s3:GetObject"],"Resource":["arn:aws:s3:::` + bucket + `/set/open/*"]}]}`)})
		Expect(err).NotTo(HaveOccurred())
		narrow := keysSecret(tenantA, unique("narrow"), *session.Credentials.AccessKeyId, *session.Credentials.SecretAccessKey)
		narrow.StringData["session_token"] = *session.Credentials.SessionToken
		create(narrow)
		clone := func(prefix string) *corev1.PersistentVolumeClaim {
			pv := staticVolume(bucket, "prefix="+prefix)
			pv.Spec.CSI.NodePublishSecretRef = &corev1.SecretReference{Namespace: tenantA, Name: narrow.Name}
			return newClaim(className, cloneOf(claimOn(pv).Name))
		}
		allowed, wider := clone("set/open/"), clone("set/")
		expectRefused(allowed, "secretsInAnyNamespace")

		edit(cluster, func() { cluster.Spec.Controller.SecretsInAnyNamespace = true })
		Expect(p.tryClaim(allowed)).To(Succeed())
		Expect(filesAt(minio, class.LocationOf(bind(allowed)))).To(Equal(params{"file": "open"}))
		Expect(p.tryClaim(wider)).To(MatchError(And(ContainSubstring(`"secret/file"`), ContainSubstring(narrow.Name))))
		Expect(volumeOf(wider)).To(BeNil())
		Expect(minio.List(bucket, class.VolumeName(wider.UID)+"/secret/")).To(BeEmpty())
	})

	It("gives an anonymous volume only what is public", func() {
		expectRefused(newClaim(className, cloneOf(claimOn(staticVolume(bucket, "prefix=set/", "no-sign-request")).Name)), "anonymous users")
	})

	It("follows its class's encryption and storage class", func(ctx context.Context) {
		stored := newClass(params{"bucket": bucket}, func(c *storagev1.StorageClass) {
			c.MountOptions = []string{"sse=AES256", "storage-class=REDUCED_REDUNDANCY"}
		})
		claim := newClaim(stored.Name, cloneOf(claimOn(staticVolume(bucket, "prefix=set/open/")).Name))
		Expect(p.tryClaim(claim)).To(Succeed())
		Expect(minio.Client.HeadObject(ctx, &awss3.HeadObjectInput{Bucket: &bucket, Key: new(class.LocationOf(bind(claim)).Prefix + "file")})).To(And(
			HaveField("ServerSideEncryption", BeEquivalentTo("AES256")), HaveField("StorageClass", BeEquivalentTo("REDUCED_REDUNDANCY"))))
	})

	It("leaves no unfinished upload, which this store lists only by its key", func() {
		minio.Put(bucket, "large/file", make([]byte, 5<<20+1))
		front := testenv.StartProxy("127.0.0.1", minio.Endpoint)
		front.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Query().Get("partNumber") == "2" {
				testenv.WriteS3Error(w, http.StatusForbidden, "AccessDenied")
				return
			}
			next.ServeHTTP(w, r)
		})
		edit(cluster, func() { cluster.Spec.S3.Endpoint = front.URL })
		claim := newClaim(className, cloneOf(claimOn(staticVolume(bucket, "prefix=large/")).Name))
		key := class.VolumeName(claim.UID) + "/file"
		Expect(p.tryClaim(claim)).NotTo(Succeed())
		Expect(minio.Uploads(bucket, key)).To(HaveLen(1))
		remove(claim)
		Expect(p.tryClaim(claim)).To(Succeed())
		Expect(minio.Uploads(bucket, key)).To(BeEmpty())
		Expect(intents()).To(BeEmpty())
	})
})
