package provisioner

import (
	"context"
	"net/http"
	"strings"
	"sync"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus/testutil"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// expectUntouched reconciles a volume, and checks that the volume and all objects of a bucket stay.
func expectUntouched(pv *corev1.PersistentVolume, bucket string) *corev1.PersistentVolume {
	GinkgoHelper()
	before := server.List(bucket, "")
	Expect(before).NotTo(BeEmpty())
	_ = p.tryVolume(pv)
	Expect(server.List(bucket, "")).To(Equal(before))
	after := volumeNamed(pv.Name)
	Expect(after).NotTo(BeNil())
	return after
}

// expectKept also checks that the volume says why.
func expectKept(pv *corev1.PersistentVolume, bucket, cause string) {
	GinkgoHelper()
	Expect(expectUntouched(pv, bucket).Annotations).To(HaveKeyWithValue(class.AnnotationReclaimBlocked, ContainSubstring(cause)))
	Expect(events.on(pv)).To(ContainElement(ContainSubstring(cause)))
}

func expectReclaimed(pv *corev1.PersistentVolume) {
	GinkgoHelper()
	Expect(p.tryVolume(pv)).To(Succeed())
	Expect(volumeNamed(pv.Name)).To(BeNil())
	expectNothingAt(class.LocationOf(pv))
}

func expectNothingAt(location class.Location) {
	GinkgoHelper()
	Expect(intents()).To(BeEmpty())
	if location.OwnBucket() {
		Expect(server.Buckets()).NotTo(ContainElement(location.Bucket))
		return
	}
	Expect(server.List(location.Bucket, location.Prefix)).To(BeEmpty())
	Expect(server.List(location.Bucket, ".mountpoint-operator/"+location.Prefix)).To(BeEmpty())
}

// staleCache has seen no PersistentVolume but one, and that as it once was.
type staleCache struct {
	client.Client
	pv *corev1.PersistentVolume
}

func (c staleCache) Get(ctx context.Context, key client.ObjectKey, object client.Object, options ...client.GetOption) error {
	if pv, ok := object.(*corev1.PersistentVolume); ok {
		c.pv.DeepCopyInto(pv)
		return nil
	}
	return c.Client.Get(ctx, key, object, options...)
}

func (c staleCache) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if _, ok := list.(*corev1.PersistentVolumeList); ok {
		return nil
	}
	return c.Client.List(ctx, list, options...)
}

var _ = Describe("Reclaiming a prefix", func() {
	var bucket, className string
	var pv *corev1.PersistentVolume
	BeforeEach(func() {
		bucket = server.NewBucket()
		className = newClass(params{"bucket": bucket, "prefixTemplate": "${pvc.name}"}).Name
		pv = filled(newClaim(className, called(tenantA, "vol-1")))
	})
	setPolicy := func(policy corev1.PersistentVolumeReclaimPolicy) {
		edit(pv, func() { pv.Spec.PersistentVolumeReclaimPolicy = policy })
	}
	pointTo := func(prefix string) func(*corev1.PersistentVolume) {
		return func(forged *corev1.PersistentVolume) {
			forged.Spec.MountOptions, forged.Annotations[class.AnnotationPrefix] = []string{"prefix=" + prefix}, prefix
		}
	}

	It("deletes its objects and spares its neighbours, whatever an admin's volume on the whole bucket sees", func() {
		filled(newClaim(className, called(tenantA, "vol-10")))
		put(bucket, "vol-1.txt", "vol-1-old/file", "vol-1/a/b")
		create(staticVolume(bucket))
		expectReclaimed(release(pv))
		Expect(server.List(bucket, "")).To(ConsistOf("vol-1.txt", "vol-1-old/file", "vol-10/file", ".mountpoint-operator/vol-10/.owner.json"))
		Expect(testutil.ToFloat64(p.metrics.reclaimedObjects)).To(BeEquivalentTo(2))
		Expect(testutil.ToFloat64(p.metrics.reclaims.WithLabelValues(resultSuccess))).To(BeEquivalentTo(1))
	})

	It("waits for the claim when the volume is deleted first", func() {
		remove(pv)
		expectUntouched(pv, bucket)
		expectReclaimed(release(pv))
	})

	It("waits for a mount that is still uploading", func() {
		mount := newMount(v1alpha1.MountSource{VolumeName: pv.Name})
		expectKept(release(pv), bucket, `still mounted on the node "node-1"`)
		put(bucket, "vol-1/late")
		remove(mount)
		expectReclaimed(pv)
	})

	It("waits for a held mount pod, but not for an S3Mount that stays only to report a loss", func() {
		mount := newMount(v1alpha1.MountSource{VolumeName: pv.Name})
		editStatus(mount, func() {
			mount.Status = v1alpha1.S3MountStatus{Phase: v1alpha1.MountFailed, HeldPods: []v1alpha1.HeldPod{{Name: "mp", UID: mount.UID}}}
		})
		expectKept(release(pv), bucket, "still mounted")
		editStatus(mount, func() {
			mount.Status = v1alpha1.S3MountStatus{Phase: v1alpha1.MountReleased, Losses: []v1alpha1.Loss{{Time: mount.CreationTimestamp, Message: "lost"}}}
		})
		expectReclaimed(pv)
	})

	It("reports a refused deletion, and keeps the proof for the next attempt", func() {
		refuseRequests(http.StatusForbidden, "AccessDenied", isWrite)
		expectKept(release(pv), bucket, "AccessDenied")
		proxy.Restore()
		expectReclaimed(pv)
	})

	It("stops between two pages when the policy becomes Retain", func() {
		var once sync.Once
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			defer GinkgoRecover()
			next.ServeHTTP(w, r)
			if isBulkDelete(r) {
				once.Do(func() {
					put(bucket, "vol-1/second-page")
					setPolicy(corev1.PersistentVolumeReclaimRetain)
				})
			}
		})
		Expect(p.tryVolume(release(pv).DeepCopy())).To(Succeed())
		Expect(expectUntouched(pv, bucket).Finalizers).To(BeEmpty())
		Expect(server.List(bucket, "vol-1/")).To(ConsistOf("vol-1/second-page"))
	})

	It("lets go of a bound volume in a teardown, and takes hold again after a new installation", func() {
		editStatus(cluster, func() { cluster.Status.TeardownStarted = new(metav1.Now()) })
		Expect(expectUntouched(pv, bucket).Finalizers).To(BeEmpty())
		editStatus(cluster, func() { cluster.Status.TeardownStarted = nil })
		Expect(expectUntouched(pv, bucket).Finalizers).To(ConsistOf(class.Finalizer))
	})

	Describe("deletes nothing", func() {
		It("under Retain, until the policy becomes Delete again", func() {
			setPolicy(corev1.PersistentVolumeReclaimRetain)
			Expect(expectUntouched(release(pv), bucket).Finalizers).To(BeEmpty())
			setPolicy(corev1.PersistentVolumeReclaimDelete)
			expectReclaimed(pv)
		})

		It("for a static volume with policy Delete, even one that says it was provisioned", func() {
			put(bucket, "static/file")
			static := staticVolume(bucket, "prefix=static/")
			static.Spec.PersistentVolumeReclaimPolicy = corev1.PersistentVolumeReclaimDelete
			static.Spec.ClaimRef = &corev1.ObjectReference{Namespace: tenantA, Name: "gone", UID: "1"}
			Expect(expectUntouched(release(create(static)), bucket).Finalizers).To(BeEmpty())
			edit(static, func() { static.Annotations = params{class.AnnotationProvisionedBy: driverName} })
			expectKept(static, bucket, "this provisioner did not make it")
		})

		It("while another volume points into the prefix, however it is spelt", func() {
			release(pv)
			foreign := staticVolume(bucket, "prefix=vol-1/")
			foreign.Spec.CSI.Driver = "s3.other.example.com"
			for _, other := range []*corev1.PersistentVolume{
				staticVolume(bucket, "--prefix vol-1/"), staticVolume("s3://" + bucket + "/vol-1/sub/"),
				staticVolume(bucket, "prefix=/vol-1//sub", "uid=nobody"), staticVolume(bucket, "prefix=vol-1/", "endpoint-url="+server.Endpoint), foreign,
			} {
				expectKept(pv, bucket, `the PersistentVolume "`+create(other).Name+`" points into`)
				remove(other)
			}
			expectReclaimed(pv)
		})

		It("while an inline volume is mounted in the prefix", func() {
			newMount(v1alpha1.MountSource{VolumeName: "data", Inline: true, Attributes: params{"bucketName": bucket, "mountOptions": "read-only\nprefix=vol-1/sub/"}})
			expectKept(release(pv), bucket, "stop its pods")
		})

		It("while another cluster has a volume inside the prefix", func() {
			put(bucket, ".mountpoint-operator/vol-1/sub/.owner.json")
			expectKept(release(pv), bucket, "another volume lies inside")
		})

		It("on the word of a stale cache", func() {
			p.client = staleCache{p.client, release(pv).DeepCopy()}
			other := create(staticVolume(bucket, "prefix=vol-1/"))
			expectKept(pv, bucket, other.Name)
			remove(other)
			setPolicy(corev1.PersistentVolumeReclaimRetain)
			expectUntouched(pv, bucket)
		})

		It("in a late retry, once a new volume has the prefix", func() {
			old := release(pv).DeepCopy()
			expectReclaimed(pv)
			successor := filled(newClaim(className, called(tenantB, "vol-1")))
			p.client = staleCache{p.client, old}
			Expect(p.tryVolume(old)).To(Succeed())
			Expect(server.List(bucket, "vol-1/")).To(HaveLen(1))
			Expect(volumeNamed(successor.Name)).NotTo(BeNil())
		})

		It("for a volume that was edited to point elsewhere", func() {
			put(bucket, "victim/file")
			release(pv)
			for _, options := range [][]string{{"prefix=victim/"}, {"prefix=" + class.LocationOf(pv).String()}, {"allow-delete"}} {
				edit(pv, func() { pv.Spec.MountOptions = options })
				expectKept(pv, bucket, "but now points to s3://"+bucket+"/")
			}
			edit(pv, func() { pointTo("victim/")(pv) })
			expectKept(pv, bucket, "there is no proof")
			Expect(volumeNamed(pv.Name).Finalizers).To(BeEmpty())
			Expect(testutil.ToFloat64(p.metrics.reclaims.WithLabelValues(resultRefused))).To(BeEquivalentTo(4))
		})

		It("for a forged copy of a volume, which cannot be adopted either", func() {
			id, err := p.clusterID(context.Background())
			Expect(err).NotTo(HaveOccurred())
			forged := restored(pv, func(forged *corev1.PersistentVolume) {
				forged.Name, forged.Annotations[class.AnnotationAdopt] = "forged", id
			})
			edit(pv, func() { pv.Finalizers = nil })
			remove(pv)
			expectKept(forged, bucket, `is for the volume "`+pv.Name)
			Expect(events.on(forged)).To(warning(ReasonAdoptionFailed, "not for this one"))
		})

		It("for a volume forged to own the shared bucket", func() {
			put(bucket, "data/file")
			expectKept(restored(pv, func(forged *corev1.PersistentVolume) {
				pointTo("data/")(forged)
				delete(forged.Annotations, class.AnnotationPrefix)
			}), bucket, "there is no proof")
		})

		It("with a proof that is damaged, or of a newer format", func() {
			const key = ".mountpoint-operator/vol-1/.owner.json"
			proof, err := server.Get(bucket, key)
			Expect(err).NotTo(HaveOccurred())
			server.Put(bucket, key, proof[:20])
			expectKept(release(pv), bucket, "is damaged")
			server.Put(bucket, key, []byte(strings.Replace(string(proof), `"version":1`, `"version":2`, 1)))
			expectKept(pv, bucket, "upgrade the operator")
		})

		It("for a volume restored into another cluster, until an admin adopts it there", func() {
			original := p
			pv, p = restored(pv, unchanged), inAnotherCluster()
			expectKept(pv, bucket, "kubectl annotate --overwrite pv "+pv.Name+" mountpoint-operator.io/adopt=other-cluster")
			Expect(class.HeldForReclaim(volumeNamed(pv.Name), driverName)).To(BeFalse())
			edit(pv, func() { pv.Annotations[class.AnnotationAdopt] = "true" })
			expectKept(pv, bucket, "provisioned by another cluster")
			Expect(events.on(pv)).To(warning(ReasonAdoptionFailed, "set it to other-cluster"))

			By("adopting it under Retain, which takes it from the first cluster")
			setPolicy(corev1.PersistentVolumeReclaimRetain)
			edit(pv, func() { pv.Annotations[class.AnnotationAdopt] = "other-cluster" })
			Expect(expectUntouched(pv, bucket).Annotations).NotTo(HaveKey(class.AnnotationAdopt))
			setPolicy(corev1.PersistentVolumeReclaimDelete)
			adopter := p
			p = original
			expectKept(pv, bucket, "provisioned by another cluster")
			p = adopter
			expectReclaimed(pv)
		})

		It("while a restored claim names the volume", func() {
			release(pv)
			newClaim(className, called(tenantA, "vol-1"), func(c *corev1.PersistentVolumeClaim) { c.Spec.VolumeName = pv.Name })
			expectKept(pv, bucket, "remove spec.claimRef.uid")
		})

		It("for a volume that is being bound again, or is deleted while it waits for that", func() {
			release(pv)
			edit(pv, func() { pv.Spec.ClaimRef.UID = "" })
			expectUntouched(pv, bucket)
			remove(pv)
			Expect(p.tryVolume(pv)).To(Succeed())
			Expect(volumeNamed(pv.Name)).To(BeNil())
			Expect(server.List(bucket, "vol-1/")).To(HaveLen(1))
		})

		It("and keeps the volume, when the cluster now points to another store", func() {
			empty := testenv.StartServer("127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				testenv.WriteS3Error(w, http.StatusNotFound, "NoSuchBucket")
			}))
			edit(cluster, func() { cluster.Spec.S3.Endpoint = empty.URL })
			expectKept(release(pv), bucket, "was made at "+proxy.URL)
			edit(pv, func() { pv.Spec.MountOptions = append(pv.Spec.MountOptions, "endpoint-url="+proxy.URL) })
			expectReclaimed(pv)
		})
	})
})

var _ = Describe("Reclaiming a bucket", func() {
	var pv *corev1.PersistentVolume
	BeforeEach(func() { pv = release(filled(newClaim(newClass(nil).Name))) })

	It("deletes nothing while any other volume is on the bucket", func() {
		other := create(staticVolume(pv.Name))
		expectKept(pv, pv.Name, other.Name)
		remove(other)
		expectReclaimed(pv)
	})

	It("keeps objects outside data/, and with them the bucket and the proof", func(ctx context.Context) {
		put(pv.Name, "backup/dump")
		Expect(p.tryVolume(pv)).NotTo(Succeed())
		Expect(server.List(pv.Name, "")).To(ConsistOf("backup/dump", ".mountpoint-operator/.owner.json"))
		Expect(events.on(pv)).To(warning(ReasonReclaimFailed, `also holds "backup/dump"`))
		Expect(server.Client.DeleteObject(ctx, &awss3.DeleteObjectInput{Bucket: &pv.Name, Key: new("backup/dump")})).NotTo(BeNil())
		expectReclaimed(pv)
	})

	It("does not take a bucket that its keys cannot see for one that is gone", func() {
		refuseRequests(http.StatusNotFound, "NoSuchBucket", func(*http.Request) bool { return true })
		expectKept(pv, pv.Name, "is not found with the provisioner's keys")
		Expect(events.on(pv)).NotTo(ContainElement(ContainSubstring(ReasonReclaimed)))
		proxy.Restore()
		expectReclaimed(pv)
	})

	It("leaves somebody else's empty bucket to which a forged volume points", func() {
		bucket := server.NewBucket()
		forged := restored(pv, func(forged *corev1.PersistentVolume) {
			forged.Spec.CSI.VolumeAttributes["bucketName"], forged.Annotations[class.AnnotationBucket] = bucket, bucket
		})
		Expect(p.tryVolume(forged)).To(Succeed())
		Expect(events.on(forged)).To(warning(ReasonReclaimFailed, "there is no proof"))
		Expect(server.Buckets()).To(ContainElement(bucket))
	})
})

var _ = It("A reclaim soon gives up its worker when the store never answers, and says so", func() {
	pv := release(filled(newClaim(newClass(params{"bucket": server.NewBucket()}).Name)))
	proxy.Intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })
	ended := make(chan error, 1)
	go func() { ended <- p.tryVolume(pv) }()
	Eventually(ended, 2*lookTimeout).Should(Receive(HaveOccurred()))
	Expect(events.on(pv)).To(warning(ReasonReclaimFailed, "is unreachable (timed out)"))
})
