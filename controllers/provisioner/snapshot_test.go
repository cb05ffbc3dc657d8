package provisioner

import (
	"context"
	"net/http"
	"os"
	"path/filepath"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

type (
	snapshot = snapshotv1.VolumeSnapshot
	content  = snapshotv1.VolumeSnapshotContent
)

func refresh(object client.Object) error {
	return admin.Get(context.Background(), client.ObjectKeyFromObject(object), object)
}

func isGone(object client.Object) bool { return apierrors.IsNotFound(refresh(object)) }

// startSnapshotController runs Kubernetes' own for one spec.
func startSnapshotController() {
	GinkgoHelper()
	DeferCleanup(func(ctx context.Context) {
		var snapshots snapshotv1.VolumeSnapshotList
		var contents snapshotv1.VolumeSnapshotContentList
		var claims corev1.PersistentVolumeClaimList
		for _, list := range []client.ObjectList{&snapshots, &contents, &claims} {
			Expect(admin.List(ctx, list)).To(Succeed())
		}
		discard := func(object client.Object) {
			edit(object, func() { object.SetFinalizers(nil) })
			Expect(client.IgnoreNotFound(admin.Delete(ctx, object))).To(Succeed())
		}
		for _, object := range snapshots.Items {
			discard(&object)
		}
		for _, object := range contents.Items {
			discard(&object)
		}
		for _, object := range claims.Items {
			discard(&object)
		}
	})
	kubeconfig := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	Expect(os.WriteFile(kubeconfig, api.KubeConfig, 0o600)).To(Succeed())
	testenv.StartSnapshotController(kubeconfig)
}

// askForSnapshot returns once the snapshot controller has made a content for the driver to fill.
func askForSnapshot(of *corev1.PersistentVolumeClaim, policy snapshotv1.DeletionPolicy, parameters params) (*snapshot, *content) {
	GinkgoHelper()
	kind := create(&snapshotv1.VolumeSnapshotClass{ObjectMeta: metav1.ObjectMeta{Name: unique("class")}, Driver: driverName, DeletionPolicy: policy, Parameters: parameters})
	s := create(&snapshot{
		ObjectMeta: metav1.ObjectMeta{Namespace: of.Namespace, Name: unique("snapshot")},
		Spec:       snapshotv1.VolumeSnapshotSpec{VolumeSnapshotClassName: &kind.Name, Source: snapshotv1.VolumeSnapshotSource{PersistentVolumeClaimName: &of.Name}},
	})
	c := &content{ObjectMeta: metav1.ObjectMeta{Name: "snapcontent-" + string(s.UID)}}
	eventuallyProtected(s, c)
	return s, c
}

func eventuallyProtected(s *snapshot, c *content) {
	GinkgoHelper()
	Eventually(func() bool {
		return refresh(c) == nil && len(c.Finalizers) > 0 && refresh(s) == nil && len(s.Finalizers) > 0 && s.Status != nil && s.Status.BoundVolumeSnapshotContentName != nil
	}, patience).Should(BeTrue())
}

// importAs makes a pre-provisioned content with the policy Delete, and its snapshot.
func importAs(namespace, handle string) (*snapshot, *content) {
	GinkgoHelper()
	name := unique("imported")
	c := create(&content{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: snapshotv1.VolumeSnapshotContentSpec{
		Driver: driverName, DeletionPolicy: snapshotv1.VolumeSnapshotContentDelete, Source: snapshotv1.VolumeSnapshotContentSource{SnapshotHandle: &handle},
		VolumeSnapshotRef: corev1.ObjectReference{Namespace: namespace, Name: name},
	}})
	s := create(&snapshot{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       snapshotv1.VolumeSnapshotSpec{Source: snapshotv1.VolumeSnapshotSource{VolumeSnapshotContentName: &name}},
	})
	eventuallyProtected(s, c)
	return s, c
}

// tryContent makes one pass that the snapshot controller's own writes do not cut short.
func (p *provisioner) tryContent(c *content) (err error) {
	GinkgoHelper()
	Eventually(func() (result reconcile.Result) {
		result, err = p.reconcileContent(context.Background(), contentKey(c))
		return result
	}, patience).ShouldNot(Equal(afterConflict))
	return err
}

func eventuallyReady(s *snapshot) {
	GinkgoHelper()
	Eventually(func() bool { return refresh(s) == nil && ptr.Deref(s.Status.ReadyToUse, false) }, patience).Should(BeTrue(), "its events: %v", events.on(s))
	Expect(s.Status.Error).To(BeNil())
}

// take returns the place of a snapshot that it has made ready.
func take(s *snapshot, c *content) class.Location {
	GinkgoHelper()
	Expect(p.tryContent(c)).To(Succeed())
	eventuallyReady(s)
	Expect(refresh(c)).To(Succeed())
	parsed, err := class.ParseSnapshot(*c.Status.SnapshotHandle)
	Expect(err).NotTo(HaveOccurred())
	return parsed.Location
}

func expectFailed(s *snapshot, c *content, cause string) {
	GinkgoHelper()
	_ = p.tryContent(c)
	Eventually(func() string {
		Expect(refresh(s)).To(Succeed())
		return ptr.Deref(ptr.Deref(s.Status.Error, snapshotv1.VolumeSnapshotError{}).Message, "")
	}, patience).Should(ContainSubstring(cause))
	Expect(s.Status.ReadyToUse).To(HaveValue(BeFalse()))
}

// removeSnapshot returns once the snapshot controller has left the rest to the driver.
func removeSnapshot(s *snapshot, c *content) {
	GinkgoHelper()
	remove(s)
	Eventually(func() bool {
		return refresh(c) == nil && metav1.HasAnnotation(c.ObjectMeta, annotationSnapshotGone) &&
			(c.DeletionTimestamp != nil || c.Spec.DeletionPolicy == snapshotv1.VolumeSnapshotContentRetain)
	}, patience).Should(BeTrue())
}

func expectReleased(c *content) {
	GinkgoHelper()
	Expect(p.tryContent(c)).To(Succeed())
	Expect(isGone(c)).To(BeTrue())
	Expect(intents()).To(BeEmpty())
}

func restoreOf(name string) func(*corev1.PersistentVolumeClaim) {
	return func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.DataSource = &corev1.TypedLocalObjectReference{APIGroup: new(snapshotv1.GroupName), Kind: kindSnapshot, Name: name}
	}
}

// The first spec needs a cluster without the CRDs, and installs them for the others.
var _ = Describe("A snapshot", Ordered, ContinueOnFailure, func() {
	const deleted, retained = snapshotv1.VolumeSnapshotContentDelete, snapshotv1.VolumeSnapshotContentRetain
	var (
		bucket, className string
		source            *corev1.PersistentVolumeClaim
	)
	beside := func(c *content) class.Location {
		return class.Location{Bucket: bucket, Prefix: ".snapshots/" + class.SnapshotName(c.UID) + "/"}
	}
	BeforeEach(func() {
		bucket = server.NewBucket()
		className = newClass(params{"bucket": bucket}).Name
		source = newSource(className)
	})

	It("is taken, restored and deleted by a controller that started before the CRDs were there", func() {
		startManager()
		early := newClaim(className, restoreOf("early"))
		Eventually(events.on, patience).WithArguments(early).Should(warning(ReasonProvisioningFailed, "install the snapshot CRDs"))
		remove(early)
		eventuallyBound(newClaim(className, cloneOf(source.Name)))

		testenv.InstallSnapshotCRDs(api.Config)
		startSnapshotController()
		s, c := askForSnapshot(source, deleted, nil)
		eventuallyReady(s)
		Expect(s.Status.RestoreSize.Value()).To(BeEquivalentTo(1500e6))
		Expect(s.Status.CreationTime).NotTo(BeNil())
		Expect(events.on(s)).To(ContainElement(ContainSubstring("2 of 2 objects")))

		restored := newClaim(className, restoreOf(s.Name))
		Expect(filesAt(server, class.LocationOf(eventuallyBound(restored)))).To(Equal(sampleFiles))
		editStatus(restored, func() { restored.Status.Phase = corev1.ClaimBound })
		remove(s)
		Eventually(isGone, patience).WithArguments(s).Should(BeTrue())
		expectNothingAt(beside(c))
	})

	Context("with the snapshot controller", func() {
		BeforeEach(func() {
			if _, err := admin.RESTMapper().RESTMapping(snapshotv1.SchemeGroupVersion.WithKind(kindContent).GroupKind()); err != nil {
				testenv.InstallSnapshotCRDs(api.Config) // The first spec was left out.
			}
			startSnapshotController()
		})

		It("is taken, restored and deleted as its source's role, which its handle keeps", func() {
			className = moveToOtherAccount().class(bucket)
			s, c := askForSnapshot(newSource(className), deleted, nil)
			Expect(filesAt(server, take(s, c))).To(Equal(sampleFiles))
			Expect(*c.Status.SnapshotHandle).To(ContainSubstring("roleArn="))
			restored := newClaim(className, restoreOf(s.Name))
			expectCopied(restored, sampleFiles)
			editStatus(restored, func() { restored.Status.Phase = corev1.ClaimBound })
			removeSnapshot(s, c)
			p = restart()
			expectReleased(c)
			expectNothingAt(beside(c))
		})

		It("outlives a source that had a bucket of its own, and keeps what that had", func() {
			own := newSource(newClass(nil).Name)
			s, c := askForSnapshot(own, deleted, nil)
			place := take(s, c)
			write(class.LocationOf(volumeOf(own)), params{"a b+c": "changed", "new": "new"})
			pv := release(volumeOf(own))
			Eventually(isGone, patience).WithArguments(own).Should(BeTrue())
			expectReclaimed(pv)
			expectRefused(newClaim(className, restoreOf(s.Name), func(c *corev1.PersistentVolumeClaim) { c.Spec.Resources.Requests = size("1Mi") }), "less than")
			expectRefused(newClaim(className, restoreOf(s.Name), called(tenantB, "theirs")), "does not exist in the namespace")
			expectCopied(newClaim(className, restoreOf(s.Name)), sampleFiles)
			Expect(admin.DeleteAllOf(context.Background(), &corev1.PersistentVolumeClaim{}, client.InNamespace(tenantA))).To(Succeed())
			removeSnapshot(s, c)
			expectReleased(c)
			expectNothingAt(place)
		})

		It("is retained, and imported by its handle, and goes with the last content that names it", func() {
			vault := server.NewBucket()
			s, c := askForSnapshot(claimOn(staticVolume(bucket, "prefix="+class.LocationOf(volumeOf(source)).Prefix)), retained, params{"bucket": vault})
			place := take(s, c)
			Expect(place.Bucket).To(Equal(vault))
			removeSnapshot(s, c)
			remove(c)
			expectReleased(c)

			first, firstContent := importAs(tenantB, handleOf(c))
			second, secondContent := importAs(tenantA, handleOf(c))
			take(first, firstContent)
			Expect(first.Status.RestoreSize.Value()).To(BeEquivalentTo(1500e6))
			removeSnapshot(second, secondContent)
			expectReleased(secondContent)
			restored := newClaim(className, restoreOf(first.Name), called(tenantB, "restored"))
			expectCopied(restored, sampleFiles)
			remove(restored)
			removeSnapshot(first, firstContent)
			expectReleased(firstContent)
			Expect(server.List(vault, "")).To(BeEmpty())
		})

		It("says in its status what is wrong, is not restored meanwhile, and recovers", func() {
			s, c := askForSnapshot(source, deleted, params{"buckt": "x"})
			expectFailed(s, c, "use bucket")
			pv := staticVolume(bucket, "prefix=x/")
			pv.Spec.CSI.VolumeAttributes["authenticationSource"] = "pod"
			s, c = askForSnapshot(claimOn(pv), deleted, nil)
			expectFailed(s, c, "its pods' identity")
			pv = staticVolume(bucket, "prefix=x/")
			pv.Spec.CSI.VolumeAttributes[volume.AttributeTeam] = tenantA
			pv.Spec.CSI.NodePublishSecretRef = &corev1.SecretReference{Namespace: tenantA, Name: "keys"}
			s, c = askForSnapshot(claimOn(pv), deleted, nil)
			expectFailed(s, c, "names an existing bucket")
			s, c = importAs(tenantA, "s3://"+bucket+"/"+class.LocationOf(volumeOf(source)).Prefix)
			expectFailed(s, c, "not a handle of this driver")
			removeSnapshot(s, c)
			expectReleased(c)
			Expect(filesAt(server, class.LocationOf(volumeOf(source)))).To(Equal(sampleFiles))

			s, c = askForSnapshot(source, deleted, nil)
			refuseCopiesAfter(1)
			expectFailed(s, c, "s3:GetObject on the source")
			Expect(p.tryClaim(newClaim(className, restoreOf(s.Name)))).To(MatchError(ContainSubstring("is not ready")))
			half, halfContent := importAs(tenantA, "s3://"+bucket+"/"+beside(c).Prefix)
			expectFailed(half, halfContent, "there is no whole snapshot")
			removeSnapshot(half, halfContent)
			_ = p.tryContent(halfContent)
			Expect(filesAt(server, beside(c))).To(HaveLen(1))
			proxy.Restore()
			Expect(filesAt(server, take(s, c))).To(Equal(sampleFiles))
		})

		It("that is unfinished leaves nothing when it is deleted, even under Retain, or in a teardown", func() {
			for _, end := range []func(*snapshot, *content){
				removeSnapshot,
				func(*snapshot, *content) {
					editStatus(cluster, func() { cluster.Status.TeardownStarted = new(metav1.Now()) })
				},
			} {
				s, c := askForSnapshot(source, retained, nil)
				refuseCopiesAfter(1)
				Expect(p.tryContent(c)).NotTo(Succeed())
				Expect(Unfinished(context.Background(), admin, system)).To(ConsistOf(ContainSubstring(beside(c).String())))
				end(s, c)
				_ = p.tryContent(c)
				expectNothingAt(beside(c))
			}
		})

		It("stays through a teardown, waits for a restore, and is not deleted by another cluster", func() {
			s, c := askForSnapshot(source, deleted, nil)
			place := take(s, c)
			editStatus(cluster, func() { cluster.Status.TeardownStarted = new(metav1.Now()) })
			Expect(p.tryContent(c)).To(Succeed())
			Expect(intents()).To(BeEmpty())
			editStatus(cluster, func() { cluster.Status.TeardownStarted = nil })

			restored := newClaim(className, restoreOf(s.Name))
			refuseCopiesAfter(1)
			Expect(p.tryClaim(restored)).NotTo(Succeed())
			// The snapshot controller waits for a pending restore too, but only for one that its cache shows.
			edit(c, func() { c.Annotations[annotationSnapshotGone] = "yes" })
			remove(c)
			Expect(p.tryContent(c)).To(MatchError(ContainSubstring("is being copied")))
			proxy.Restore()
			expectCopied(restored, sampleFiles)

			p = inAnotherCluster()
			expectReleased(c)
			Expect(events.on(c)).To(warning(ReasonSnapshotKept, "did not make it"))
			Expect(filesAt(server, place)).To(Equal(sampleFiles))
		})

		It("is reported as kept if the keys cannot see its bucket", func() {
			s, c := askForSnapshot(source, deleted, nil)
			take(s, c)
			removeSnapshot(s, c)
			refuseRequests(http.StatusNotFound, "NoSuchBucket", func(*http.Request) bool { return true })
			expectReleased(c)
			Expect(events.on(c)).To(warning(ReasonSnapshotKept, "is not found with the provisioner's keys"))
		})

		It("is not restored if it has lost an object or its seal", func(ctx context.Context) {
			s, c := askForSnapshot(source, deleted, nil)
			place := take(s, c)
			Expect(server.Client.DeleteObject(ctx, &awss3.DeleteObjectInput{Bucket: &bucket, Key: new(place.Prefix + "a b+c")})).NotTo(BeNil())
			short := newClaim(className, restoreOf(s.Name))
			Expect(p.tryClaim(short)).To(Succeed())
			Expect(events.on(short)).To(warning(ReasonProvisioningFailed, "it had 2, and 1 were found"))
			Expect(volumeOf(short)).To(BeNil())
			remove(short)
			Expect(p.tryClaim(short)).To(Succeed())
			put(bucket, store.ProofDirectory+place.Prefix+".whole.json")
			expectRefused(newClaim(className, restoreOf(s.Name)), "there is no whole snapshot")
		})

		It("is deleted with its class's Secret, and holds a teardown until it has gone", func() {
			keys := create(keysSecret(system, unique("keys"), server.AccessKey, server.SecretKey))
			own := newSource(newClass(params{"bucket": bucket, class.ParameterProvisionerSecretName: keys.Name, class.ParameterProvisionerSecretNamespace: system}).Name)
			edit(cluster, func() { cluster.Spec.S3.CredentialsSecret = "absent" })
			s, c := askForSnapshot(own, deleted, nil)
			place := take(s, c)
			removeSnapshot(s, c)
			refuseRequests(http.StatusForbidden, "AccessDenied", isWrite)
			Expect(p.tryContent(c)).To(MatchError(ContainSubstring(keys.Name)))
			Expect(Unfinished(context.Background(), admin, system)).To(HaveLen(1))
			proxy.Restore()
			expectReleased(c)
			expectNothingAt(place)
		})

		It("is finished, and then deleted, by the successor of a controller that is killed at any step", Label("long"), func() {
			own := newSource(newClass(nil).Name)
			until := func(step int32, c *content) bool {
				killed := killedAt(step, func(ctx context.Context, doomed *provisioner) { _, _ = doomed.reconcileContent(ctx, contentKey(c)) })
				p = restart()
				return killed
			}
			Expect(atEachStep(func(step int32) bool {
				s, c := askForSnapshot(own, deleted, nil)
				killed := until(step, c)
				place := take(s, c)
				Expect(filesAt(server, place)).To(Equal(sampleFiles))
				removeSnapshot(s, c)
				killed = until(step, c) || killed
				expectReleased(c)
				expectNothingAt(place)
				return killed
			})).To(BeNumerically(">=", 12))
		})
	})
})
