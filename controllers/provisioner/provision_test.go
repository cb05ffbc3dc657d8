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
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// expectRefused tries a claim, and checks that it gets the cause and nothing else.
func expectRefused(claim *corev1.PersistentVolumeClaim, cause string) {
	GinkgoHelper()
	result, err := p.reconcileClaim(context.Background(), keyOf(claim))
	Expect(err != nil || result.RequeueAfter > 0).To(BeTrue(), "the claim is never looked at again")
	Expect(events.on(claim)).To(warning(ReasonProvisioningFailed, cause))
	Expect(volumeOf(claim)).To(BeNil())
	Expect(intents()).To(BeEmpty())
}

var _ = Describe("Provisioning", func() {
	var bucket string
	BeforeEach(func() { bucket = server.NewBucket() })

	It("gives a claim a prefix, with a proof outside it", func() {
		claim := newClaim(newClass(params{"bucket": bucket}).Name)
		Expect(p.tryClaim(claim)).To(Succeed())
		pv := volumeOf(claim)
		Expect(pv.Spec.ClaimRef.UID).To(Equal(claim.UID))
		Expect(pv.Spec.Capacity).To(BeComparableTo(size("1500M")))
		Expect(pv.Spec.MountOptions).To(ContainElement("prefix=" + pv.Name + "/"))
		Expect(pv.Finalizers).To(ConsistOf(class.Finalizer))
		Expect(intents()).To(BeEmpty())

		proof := ".mountpoint-operator/" + pv.Name + "/.owner.json"
		Expect(server.List(bucket, "")).To(ConsistOf(proof))
		kubeSystem, err := find[corev1.Namespace](context.Background(), admin, "", "kube-system")
		Expect(err).NotTo(HaveOccurred())
		// Later releases must read this, so it is spelt out.
		Expect(server.Get(bucket, proof)).To(MatchJSON(`{"version": 1, "cluster": "` + string(kubeSystem.UID) + `", "volume": "` + pv.Name +
			`", "bucket": "` + bucket + `", "prefix": "` + pv.Name + `/", "ownBucket": false}`))
		Expect(testutil.ToFloat64(p.metrics.provisions.WithLabelValues(resultSuccess))).To(BeEquivalentTo(1))

		By("doing nothing on a second pass")
		requests := proxy.Requests()
		Expect(p.tryClaim(claim)).To(Succeed())
		Expect(proxy.Requests()).To(Equal(requests))
		Expect(events.on(claim)).To(ConsistOf(HavePrefix("Normal " + ReasonProvisioningSucceeded)))
	})

	It("gives a claim a bucket, mounted at data/", func() {
		pv := filled(newClaim(newClass(nil).Name))
		Expect(pv.Spec.CSI.VolumeAttributes).To(Equal(params{"bucketName": pv.Name}))
		Expect(pv.Spec.MountOptions).To(ContainElement("prefix=data/"))
		Expect(server.List(pv.Name, "")).To(ConsistOf(".mountpoint-operator/.owner.json", "data/file"))
	})

	DescribeTable("names what a bucket cannot give", func(cause string, change func(*corev1.PersistentVolumeClaim)) {
		expectRefused(newClaim(newClass(params{"bucket": bucket}).Name, change), cause)
		Expect(server.List(bucket, "")).To(BeEmpty())
	},
		Entry("a block device", "volumeMode Block", func(c *corev1.PersistentVolumeClaim) { c.Spec.VolumeMode = new(corev1.PersistentVolumeBlock) }),
		Entry("a selector", "spec.selector", func(c *corev1.PersistentVolumeClaim) {
			c.Spec.Selector = &metav1.LabelSelector{MatchLabels: params{"a": "b"}}
		}),
	)

	It("leaves a claim to its volume populator, without a warning", func() {
		claim := newClaim(newClass(params{"bucket": bucket}).Name, func(c *corev1.PersistentVolumeClaim) {
			c.Spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: new("example.com"), Kind: "Archive", Name: "seed"}
		})
		Expect(p.tryClaim(claim)).To(Succeed())
		Expect(events.on(claim)).To(ConsistOf(And(HavePrefix("Normal "+ReasonWaitingForPopulator), ContainSubstring("Archive.example.com"))))
		Expect(volumeOf(claim)).To(BeNil())
		Expect(server.List(bucket, "")).To(BeEmpty())
	})

	It("names a class's fault, such as a template that would reach the root", func() {
		for template, cause := range (params{"": "whole bucket", "/": "whole bucket", "a/../..": "dot", "${pvc.uid}": "not one of its variables"}) {
			expectRefused(newClaim(newClass(params{"bucket": bucket, "prefixTemplate": template}).Name), cause)
		}
		expectRefused(newClaim(newClass(params{"bucket": bucket, "cache": "disk"}).Name), `"cache"`)
		expectRefused(newClaim(newClass(params{"bucket": "no-such-bucket"}).Name), `the bucket "no-such-bucket" does not exist`)
		Expect(server.List(bucket, "")).To(BeEmpty())
		Expect(server.Buckets()).NotTo(ContainElement("no-such-bucket"))
	})

	It("passes on a warning about the class", func() {
		claim := newClaim(newClass(params{"bucket": bucket, "engin": "rclone"}).Name)
		filled(claim)
		Expect(events.on(claim)).To(warning(ReasonProvisioningWarning, `"engine"`))
	})

	It("leaves other provisioners' claims, and waits for a first consumer", func() {
		source := newClass(params{"bucket": bucket}, func(s *storagev1.StorageClass) {
			s.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
		})
		waiting := newClaim(source.Name)
		foreign := newClaim(source.Name, func(c *corev1.PersistentVolumeClaim) {
			c.Annotations = params{storagehelpers.AnnStorageProvisioner: "other.example.com", storagehelpers.AnnSelectedNode: "node-1"}
		})
		Expect(p.tryClaim(waiting)).To(Succeed())
		Expect(p.tryClaim(foreign)).To(Succeed())
		Expect(volumes()).To(BeEmpty())
		edit(waiting, func() { waiting.Annotations[storagehelpers.AnnSelectedNode] = "node-1" })
		filled(waiting)
	})

	It("keeps a class to the namespaces that it selects", func() {
		source := newClass(params{"bucket": bucket, "namespaceSelector": "tenant in (tenant-b)"})
		expectRefused(newClaim(source.Name), "limited to namespaces that match")
		filled(newClaim(source.Name, called(tenantB, "data")))
	})

	It("makes nothing once the driver is being uninstalled", func() {
		editStatus(cluster, func() { cluster.Status.TeardownStarted = new(metav1.Now()) })
		expectRefused(newClaim(newClass(params{"bucket": bucket}).Name), "being uninstalled")
		Expect(server.List(bucket, "")).To(BeEmpty())
	})

	It("ignores a late retry for a claim whose volume has come and gone", func() {
		claim := newClaim(newClass(params{"bucket": bucket}).Name)
		Expect(p.tryVolume(release(filled(claim)))).To(Succeed())
		newClaim("other", called(claim.Namespace, claim.Name))
		Expect(p.tryClaim(claim)).To(Succeed())
		Expect(volumes()).To(BeEmpty())
		Expect(server.List(bucket, "")).To(BeEmpty())
	})

	It("leaves nothing, even under Retain, when the claim goes while the store is slow", func() {
		claim := newClaim(newClass(params{"bucket": bucket}, retain).Name)
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			defer GinkgoRecover()
			if r.Method == http.MethodPut {
				remove(claim)
			}
			next.ServeHTTP(w, r)
		})
		Expect(p.tryClaim(claim)).To(Succeed())
		Expect(volumes()).To(BeEmpty())
		Expect(intents()).To(BeEmpty())
		Expect(server.List(bucket, "")).To(BeEmpty())
	})

	Describe("storage that is taken", func() {
		It("refuses a bucket that existed before, even an empty one", func() {
			claim := newClaim(newClass(params{"bucketTemplate": "${pvc.name}"}).Name, called(tenantA, bucket))
			expectRefused(claim, "already exists")
			remove(claim)
			Expect(p.tryClaim(claim)).To(Succeed())
			Expect(server.Buckets()).To(ContainElement(bucket))
		})

		It("refuses a prefix that holds an object or an unfinished upload", func(ctx context.Context) {
			source := newClass(params{"bucket": bucket, "prefixTemplate": "${pvc.name}"})
			put(bucket, "old/secret-name")
			Expect(server.Client.CreateMultipartUpload(ctx, &awss3.CreateMultipartUploadInput{Bucket: &bucket, Key: new("uploading/file")})).NotTo(BeNil())
			for _, name := range []string{"old", "uploading"} {
				claim := newClaim(source.Name, called(tenantA, name))
				expectRefused(claim, "is not empty")
				Expect(events.on(claim)).NotTo(ContainElement(ContainSubstring("secret-name")))
				remove(claim)
				Expect(p.tryClaim(claim)).To(Succeed())
			}
			Expect(server.List(bucket, "")).To(ConsistOf("old/secret-name"))
		})

		It("refuses a prefix at, above or below another volume's, but not beside it or in an admin's view of the bucket", func() {
			create(staticVolume(bucket))
			create(staticVolume(bucket, "prefix static/a/"))
			at := func(prefix string) *corev1.PersistentVolumeClaim {
				return newClaim(newClass(params{"bucket": bucket, "prefixTemplate": prefix}).Name)
			}
			Expect(p.tryClaim(at("made/a"))).To(Succeed())
			for _, prefix := range []string{"static", "static/a", "static/a/b", "made", "made/a", "made/a/b"} {
				expectRefused(at(prefix), "overlaps the PersistentVolume")
			}
			filled(at("made/ab"))
		})

		It("refuses a prefix that another cluster has taken and not yet written to", func() {
			at := func(prefix string) *corev1.PersistentVolumeClaim {
				return newClaim(newClass(params{"bucket": bucket, "prefixTemplate": prefix}, retain).Name)
			}
			theirs := at("a/b")
			Expect(inAnotherCluster().tryClaim(theirs)).To(Succeed())
			remove(volumeOf(theirs))
			for _, prefix := range []string{"a", "a/b", "a/b/c"} {
				expectRefused(at(prefix), `as the object ".mountpoint-operator/a/b/.owner.json" shows`)
			}
		})

		It("backs out when another cluster takes a deeper prefix at the same moment", func() {
			const theirs = ".mountpoint-operator/a/b/.owner.json"
			proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				defer GinkgoRecover()
				if r.Method == http.MethodPut {
					put(bucket, theirs)
				}
				next.ServeHTTP(w, r)
			})
			expectRefused(newClaim(newClass(params{"bucket": bucket, "prefixTemplate": "a"}).Name), "overlaps another volume")
			Expect(server.List(bucket, "")).To(ConsistOf(theirs))
		})

		It("gives one name to one of many claims at once, even on a store without conditional writes", func() {
			refuseRequests(http.StatusNotImplemented, "NotImplemented", func(r *http.Request) bool { return r.Header.Get("If-None-Match") != "" })
			source := newClass(params{"bucket": bucket, "prefixTemplate": "${pvc.name}"})
			var claims []*corev1.PersistentVolumeClaim
			for _, name := range numbered("data-", 4) {
				claims = append(claims, newClaim(source.Name, called(tenantA, name)), newClaim(source.Name, called(tenantB, name)))
			}
			var workers sync.WaitGroup
			for _, claim := range claims {
				workers.Go(func() { _ = p.tryClaim(claim) })
			}
			workers.Wait()
			Expect(volumes()).To(HaveLen(4))
			Expect(intents()).To(BeEmpty())

			By("keeping the winners' data when the losers are deleted")
			for _, claim := range claims {
				if volumeOf(claim) != nil {
					put(bucket, claim.Name+"/file")
				} else {
					Expect(events.on(claim)).To(warning(ReasonProvisioningFailed, "overlaps"))
					remove(claim)
					Expect(p.tryClaim(claim)).To(Succeed())
				}
			}
			Expect(server.List(bucket, "")).To(HaveLen(8))
		})
	})

	Describe("a store that refuses", func() {
		It("reports each cause once, and provisions when the store allows it", func() {
			claim := newClaim(newClass(params{"bucket": bucket}).Name)
			refuseRequests(http.StatusForbidden, "AccessDenied", isWrite)
			Expect(p.tryClaim(claim)).NotTo(Succeed())
			Expect(p.tryClaim(claim)).NotTo(Succeed())
			Expect(events.on(claim)).To(And(HaveLen(1), warning(ReasonProvisioningFailed, "S3 refused PutObject on bucket \""+bucket+"\" with AccessDenied")))
			Expect(volumeOf(claim)).To(BeNil())
			Expect(testutil.ToFloat64(p.metrics.provisions.WithLabelValues(resultError))).To(BeEquivalentTo(2))
			proxy.Restore()
			filled(claim)
			Expect(intents()).To(BeEmpty())
		})

		It("does not take a bucket that an admin makes after CreateBucket was refused", func() {
			claim := newClaim(newClass(nil).Name)
			refuseRequests(http.StatusBadRequest, "TooManyBuckets", isWrite)
			expectRefused(claim, "raise the store's quota")
			proxy.Restore()
			server.MakeBucket(class.VolumeName(claim.UID))
			expectRefused(claim, "already exists")
		})

		It("keeps the bucket and the proof whose answers were lost", func() {
			claim := newClaim(newClass(nil).Name)
			var seen sync.Map
			proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if _, again := seen.LoadOrStore(r.Method+r.URL.Path, true); again || !isWrite(r) {
					next.ServeHTTP(w, r)
					return
				}
				next.ServeHTTP(lostAnswer(), r)
				testenv.WriteS3Error(w, http.StatusBadGateway, "BadGateway")
			})
			Expect(p.tryClaim(claim)).NotTo(Succeed())
			Expect(server.List(filled(claim).Name, "")).To(HaveLen(2))
		})

		It("undoes a half-made bucket when the class is replaced by one with other names", func() {
			source := newClass(nil)
			claim := newClaim(source.Name)
			refuseRequests(http.StatusForbidden, "AccessDenied", func(r *http.Request) bool { return isWrite(r) && strings.HasSuffix(r.URL.Path, ".json") })
			Expect(p.tryClaim(claim)).NotTo(Succeed())
			Expect(server.Buckets()).To(ContainElement(class.VolumeName(claim.UID)))
			proxy.Restore()
			remove(source)
			newClass(params{"bucket": bucket}, named(source.Name))
			pv := filled(claim)
			Expect(class.LocationOf(pv).Bucket).To(Equal(bucket))
			Expect(server.Buckets()).NotTo(ContainElement(pv.Name))
		})
	})
})
