package scale

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	storagehelpers "k8s.io/component-helpers/storage/volume"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
	"github.com/mountpoint-operator/mountpoint-operator/test/sim"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// copyCost is what one copy took. The CPU seconds are those of its client and of the store.
type copyCost struct{ seconds, clientCPU, storeCPU, peakMiB float64 }

type copyBench struct {
	api    *testenv.APIServer
	k8s    sim.Cluster
	minio  *testenv.S3
	bucket string
	copies int
}

func startCopyBench() *copyBench {
	b := &copyBench{api: testenv.StartAPIServer(sim.WithoutControllers), minio: testenv.StartMinIO()}
	b.k8s, b.bucket = sim.Cluster{Client: b.api.Client}, b.minio.NewBucket()
	b.k8s.Prepare()
	b.k8s.NewMountpointCluster(v1alpha1.MountpointClusterSpec{S3: v1alpha1.S3Spec{Endpoint: b.minio.Endpoint, ForcePathStyle: true, CredentialsSecret: "keys"}})
	b.k8s.Add(
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: names.DefaultNamespace, Name: "keys"}, StringData: map[string]string{"key_id": b.minio.AccessKey, "access_key": b.minio.SecretKey}},
		&storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: "copies"}, Provisioner: sim.DriverName, Parameters: map[string]string{class.ParameterBucket: b.bucket}})
	return b
}

// fill makes a bound claim whose prefix has its name, with 100 objects to a directory.
func (b *copyBench) fill(name string, objects, size int) {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	inParallel(objects, func(i int) { b.minio.Put(b.bucket, fmt.Sprintf("%s/%04d/%02d", name, i/100, i%100), data) })
	pv, claim := sim.Volume(apps, name)
	pv.Spec.CSI.VolumeAttributes["bucketName"], pv.Spec.MountOptions = b.bucket, []string{"prefix=" + name + "/"}
	b.k8s.Add(claim)
	b.k8s.Bind(pv, claim)
}

func storeCPU() float64 {
	GinkgoHelper()
	all, err := procfs.AllProcs()
	Expect(err).NotTo(HaveOccurred())
	for _, process := range all {
		if stat, err := process.Stat(); err == nil && stat.PPID == os.Getpid() && stat.Comm == "minio" {
			return stat.CPUTime()
		}
	}
	Fail("MinIO is not running")
	return 0
}

// clone times a new controller from a claim's creation until its volume exists.
func (b *copyBench) clone(source string) (cost copyCost, prefix string) {
	c := startController(b.api)
	defer c.stop()
	c.waitUntilQuiet()
	b.copies++
	_, claim := sim.Volume(apps, fmt.Sprint("clone-", b.copies))
	claim.Annotations = map[string]string{storagehelpers.AnnStorageProvisioner: sim.DriverName}
	claim.Spec.VolumeName, claim.Spec.StorageClassName = "", new("copies")
	claim.Spec.DataSource = &corev1.TypedLocalObjectReference{Kind: "PersistentVolumeClaim", Name: source}
	client, server, start := c.cpuSeconds(), storeCPU(), time.Now()
	b.k8s.Add(claim)
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: class.VolumeName(claim.UID)}}
	Eventually(b.k8s.Refresh).WithArguments(pv).WithPolling(100 * time.Millisecond).Should(Succeed())
	return copyCost{time.Since(start).Seconds(), c.cpuSeconds() - client, storeCPU() - server, c.peakMiB()}, pv.Name + "/"
}

func (b *copyBench) rclone(source string) (cost copyCost, prefix string) {
	b.copies++
	prefix, parallel := fmt.Sprintf("rclone-%d/", b.copies), strconv.Itoa(store.DefaultParallel)
	command := exec.Command(testenv.Program("rclone"), "copy", "--config=", "--transfers="+parallel, "--checkers="+parallel, "--s3-upload-concurrency="+parallel,
		"--s3-no-check-bucket", "--fast-list", "store:"+b.bucket+"/"+source, "store:"+b.bucket+"/"+prefix)
	command.Env = []string{
		"HOME=" + GinkgoT().TempDir(), "AWS_EC2_METADATA_DISABLED=true", "RCLONE_CONFIG_STORE_TYPE=s3", "RCLONE_CONFIG_STORE_PROVIDER=Minio",
		"RCLONE_CONFIG_STORE_ENDPOINT=" + b.minio.Endpoint, "RCLONE_CONFIG_STORE_ACCESS_KEY_ID=" + b.minio.AccessKey, "RCLONE_CONFIG_STORE_SECRET_ACCESS_KEY=" + b.minio.SecretKey,
	}
	server, start := storeCPU(), time.Now()
	output, err := command.CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), "%s", output)
	return copyCost{time.Since(start).Seconds(), (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds(), storeCPU() - server, 0}, prefix
}

// measure checks and reports one copy.
func (b *copyBench) measure(what, source string, objects int, run func(string) (copyCost, string)) copyCost {
	GinkgoHelper()
	cost, prefix := run(source)
	load, _ := os.ReadFile("/proc/loadavg")
	fmt.Printf("%-8s %-7s %6.1f s; CPU: client %5.1f s, store %5.1f s; controller's peak %3.0f MiB; load %.4s\n",
		source, what, cost.seconds, cost.clientCPU, cost.storeCPU, cost.peakMiB, load)
	Expect(b.minio.List(b.bucket, prefix)).To(HaveLen(objects))
	return cost
}

var _ = Describe("A clone on MinIO", Label("copy"), func() {
	DescribeTable("is no slower than rclone's copy on the server", func(source string, objects, size int) {
		b := startCopyBench()
		b.fill(source, objects, size)
		var ours, theirs []float64
		for round := range 3 {
			turns := []func(){
				func() { ours = append(ours, b.measure("clone", source, objects, b.clone).seconds) },
				func() { theirs = append(theirs, b.measure("rclone", source, objects, b.rclone).seconds) },
			}
			turns[round%2]()
			turns[1-round%2]()
		}
		slices.Sort(ours)
		slices.Sort(theirs)
		fmt.Printf("%-8s medians: clone %.1f s, rclone %.1f s, ratio %.2f\n", source, ours[1], theirs[1], ours[1]/theirs[1])
		Expect(ours[1]).To(BeNumerically("<", theirs[1]*growthSlack))
	},
		Entry("for 10,000 objects of 4 KiB", Label("copy-small"), "small", 10000, 4<<10),
		Entry("for 4 objects of 512 MiB", Label("copy-large"), "large", 4, 512*mebibyte))

	It("takes ten times as long for ten times the objects, in the same memory", Label("copy-growth"), func() {
		objects, err := strconv.Atoi(cmp.Or(os.Getenv("OBJECTS"), "10000"))
		Expect(err).NotTo(HaveOccurred(), "OBJECTS is the number of objects in the smaller copy")
		b := startCopyBench()
		b.fill("small", objects, 4<<10)
		b.fill("tenfold", 10*objects, 4<<10)
		few := b.measure("clone", "small", objects, b.clone)
		many := b.measure("clone", "tenfold", 10*objects, b.clone)
		Expect(many.clientCPU + many.storeCPU).To(BeNumerically("<", 10*(few.clientCPU+few.storeCPU)*growthSlack))
		Expect(many.peakMiB).To(BeNumerically("<", few.peakMiB*1.2))
	})
})
