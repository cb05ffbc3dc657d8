package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const (
	workloadCount = 6
	className     = "chaos"
	// knownFile is in every lasting volume from the start, and holds its own name.
	knownFile = "known"
)

var ctx = context.Background()

// store is a volume that lasts for the whole run.
type store struct {
	claim          *corev1.PersistentVolumeClaim
	bucket, prefix string
}

// place is a volume on a node, which mount pods serve.
type place struct{ volume, node string }

type workload struct {
	pod   *corev1.Pod
	store *store
	place place
}

// run is the state of a chaos run.
type run struct {
	random *rand.Rand
	proxy  *testenv.Proxy
	// classBucket holds the prefixes of provisioned claims.
	classBucket string
	stores      []*store
	all, live   []*workload
	// target is the mount pod of the current step.
	target target
	done   map[string]int
	// outageEnd restores the store.
	outageEnd *time.Timer
	// destroyed are the mount pods whose disks the run has destroyed, and reported what statuses have said of losses.
	destroyed []target
	reported  map[report]bool
	// crossed has the files whose upload was reported to have ended during their rename.
	crossed map[string]bool
	// shortLived are a claim and its pod, whose files are reclaimed during the run.
	shortLived []client.Object
	serial     int
	upgrades   int
}

// startRun puts a proxy before S3, and starts workloads on two static and two provisioned volumes.
func startRun(random *rand.Rand) *run {
	r := &run{random: random, proxy: f.StartProxy(), classBucket: f.S3.NewBucket(), done: map[string]int{}, reported: map[report]bool{}, crossed: map[string]bool{}}
	f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) {
		spec.S3.Endpoint = r.proxy.URL
		spec.StorageClasses = []v1alpha1.StorageClassSpec{{Name: className, Bucket: r.classBucket}}
	})
	for range 2 {
		r.addStore(f.NewVolume().Claim)
		r.addStore(r.createClaim())
	}
	r.topUp()
	for _, w := range r.live {
		f.WaitForProgress(w.pod)
	}
	return r
}

func (r *run) newName(kind string) string {
	r.serial++
	return fmt.Sprint(kind, "-", r.serial)
}

func (r *run) createClaim() *corev1.PersistentVolumeClaim {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: r.newName("claim")}, Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: new(className),
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
		Resources:        corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	f.Create(claim)
	return claim
}

func (r *run) addStore(claim *corev1.PersistentVolumeClaim) {
	f.WaitBound(claim)
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: claim.Spec.VolumeName}}
	Expect(f.Refresh(pv)).To(Succeed())
	parsed, err := volume.Parse(volume.SourceOfPV(pv, &f.Cluster().Spec))
	Expect(err).NotTo(HaveOccurred())
	f.S3.Put(parsed.Bucket, parsed.Prefix+knownFile, []byte(knownFile))
	r.stores = append(r.stores, &store{claim: claim, bucket: parsed.Bucket, prefix: parsed.Prefix})
}

// queuesWrites is true if the engine keeps closed files on its mount pod's disk.
func queuesWrites() bool { return volume.Traits(framework.Engine()).QueuesWrites }

// changesFiles is true if the engine appends and renames.
func changesFiles() bool { return framework.Engine() != v1alpha1.EngineMountpoint }

// createWriter starts a pod that edits small files, empty ones, or ones of several parts.
func (r *run) createWriter(claim string, node *framework.Node) *corev1.Pod {
	name := r.newName("writer")
	files := pick(r.random, [][]string{
		{"-size=20000", "-interval=1s"}, {"-size=300000", "-interval=2s"}, {"-size=0", "-interval=2s"}, {"-size=9000000", "-interval=10s"},
	})
	verbs := "-verbs=write,write,write,delete"
	if changesFiles() {
		verbs += ",append,append,rename"
	}
	return f.CreatePod(name, framework.MountClaim(claim), framework.OnNode(node), framework.NonRoot(), framework.Grace(30*time.Second),
		framework.Workload(append([]string{"edit-loop", "-fsync", "-prefix=" + name, verbs, fmt.Sprint("-seed=", r.random.Uint64())}, files...)...))
}

// topUp replaces the workloads that have been deleted or evicted.
func (r *run) topUp() {
	r.live = slices.DeleteFunc(r.live, func(w *workload) bool {
		gone, err := f.Gone(w.pod)
		Expect(err).NotTo(HaveOccurred())
		return gone || f.Refresh(w.pod) != nil || w.pod.DeletionTimestamp != nil
	})
	for len(r.live) < workloadCount {
		s, node := pick(r.random, r.stores), pick(r.random, f.Nodes())
		w := &workload{store: s, place: place{s.claim.Spec.VolumeName, node.Name}}
		w.pod = r.createWriter(s.claim.Name, node)
		r.all, r.live = append(r.all, w), append(r.live, w)
	}
}

// replaceWorkload prefers a workload of the step's mount.
func (r *run) replaceWorkload() string {
	pod := pick(r.random, r.live).pod
	if i := slices.IndexFunc(r.live, func(w *workload) bool { return w.place == r.target.place }); i >= 0 {
		pod = r.live[i].pod
	}
	deleteNoWait(pod)
	return pod.Name
}

func (r *run) replaceClaim() string {
	deleteNoWait(r.shortLived...)
	claim := r.createClaim()
	r.shortLived = []client.Object{claim, r.createWriter(claim.Name, pick(r.random, f.Nodes()))}
	return claim.Name
}

func deleteNoWait(objects ...client.Object) {
	GinkgoHelper()
	for _, object := range objects {
		Expect(client.IgnoreNotFound(f.Client.Delete(ctx, object))).To(Succeed())
	}
}

func pick[T any](random *rand.Rand, items []T) T { return items[random.IntN(len(items))] }
