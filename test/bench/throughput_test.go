package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// dataPath is one way from a program to a bucket.
type dataPath struct {
	name   string
	source corev1.VolumeSource
}

var _ = Describe("Throughput", anyDriver, framework.MountpointOnly, func() {
	It("against the bare engine", func() {
		neighbour := f.StartPod("network", framework.OnNode(f.Node1))
		paths := []dataPath{
			{"bare engine", bareEngine("node")},
			{"bare engine on a pod's network", bareEngine("pod", "nsenter", "--net="+networkOf(neighbour))},
			{"driver", framework.ClaimSource(portableVolume(framework.WithAttribute("storeGuard", "false")).Claim.Name)},
			{"store guard", framework.ClaimSource(portableVolume().Claim.Name)},
		}
		compareThroughput(paths, 1000, 150, 40)
	})
})

var _ = Describe("Throughput of s3fs", framework.S3FSOnly, func() {
	It("against the bare engine", func() {
		compareThroughput([]dataPath{{"bare s3fs", bareS3FS()}, {"driver with s3fs", framework.ClaimSource(portableVolume().Claim.Name)}}, 500, 40, 20)
	})
})

// compareThroughput gives each path's rates as ratios to the first's.
func compareThroughput(paths []dataPath, smallRounds, readRounds, writeRounds int) {
	options := []framework.PodOption{framework.OnNode(f.Node1)}
	var dirs []string
	for i, path := range paths {
		dirs = append(dirs, fmt.Sprint("/data", i))
		options = append(options, framework.MountSource(path.source, corev1.VolumeMount{MountPath: dirs[i]}))
	}
	pod := f.StartPod("throughput", options...)

	compare := func(measure, unit, work string, rounds int) {
		var rates [][]float64
		out := f.Sh(pod, fmt.Sprintf("workload throughput -work=%s -rounds=%d %s", work, samples(rounds), strings.Join(dirs, " ")))
		Expect(json.Unmarshal([]byte(out), &rates)).To(Succeed())
		recordMedian(measure+", "+paths[0].name, rates[0], unit)
		for i := 1; i < len(paths); i++ {
			for round := range rates[i] {
				rates[i][round] /= rates[0][round]
			}
			recordMedian(measure+", "+paths[i].name, rates[i], "of bare")
		}
	}
	// Writes come last, since the disk stays busy after them.
	compare("Small files", "files/s", "small", smallRounds)
	compare("Sequential read", "MiB/s", "read", readRounds)
	compare("Sequential write", "MiB/s", "write", writeRounds)
}

// networkOf returns the path of a pod's network namespace, as its node sees it.
func networkOf(pod *corev1.Pod) string {
	GinkgoHelper()
	status, err := procOf(f.Processes(pod)[0]).NewStatus()
	Expect(err).NotTo(HaveOccurred())
	// The last is its PID in the container, and the one before that on the node.
	return fmt.Sprintf("/proc/%d/ns/net", status.NSpids[len(status.NSpids)-2])
}

// bareEngine runs mount-s3 on node1 itself, with no driver and no container, under the wrapper command if there is one.
func bareEngine(name string, wrapper ...string) corev1.VolumeSource {
	GinkgoHelper()
	dir := "/run/bare-" + name
	const script = `mkdir -p "$0" && exec 3<>/dev/fuse &&
		mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0,default_permissions,allow_other,noatime bare "$0" &&
		echo $$ >"$0.pid" && exec "$@"`
	return runBare(dir, script, slices.Concat(wrapper, []string{
		cmp.Or(os.Getenv("MOUNT_S3"), "mount-s3"), "--foreground",
		"--endpoint-url", framework.S3Endpoint, "--region", testenv.Region, "--force-path-style",
		"--allow-delete", "--allow-overwrite", "--allow-other", f.S3.NewBucket(), "/dev/fd/3",
	}))
}

// bareS3FS lets s3fs mount on node1 by itself, with the driver's settings for the caches.
func bareS3FS() corev1.VolumeSource {
	GinkgoHelper()
	const dir = "/run/bare-s3fs"
	source := runBare(dir, `mkdir -p "$0" && echo $$ >"$0.pid" && exec "$@"`, []string{
		testenv.Program("s3fs"), f.S3.NewBucket(), dir, "-f", "-o", "url=" + framework.S3Endpoint +
			",use_path_request_style,listobjectsv2,allow_other,default_permissions,noatime,stat_cache_expire=1,disable_noobj_cache,tmpdir=/var/lib,ensure_diskfree=10",
	})
	Eventually(f.Node1.Run).WithArguments("mountpoint", dir).Should(ContainSubstring("is a mountpoint"))
	return source
}

// runBare starts a script that gets dir as $0, notes its id in $0.pid, and becomes the command.
func runBare(dir, script string, command []string) corev1.VolumeSource {
	GinkgoHelper()
	engine := f.Node1.Command(append([]string{"sh", "-c", script, dir}, command...)...)
	engine.Env = append(os.Environ(), "AWS_ACCESS_KEY_ID="+f.S3.AccessKey, "AWS_SECRET_ACCESS_KEY="+f.S3.SecretKey)
	engine.Stdout, engine.Stderr = GinkgoWriter, GinkgoWriter
	Expect(engine.Start()).To(Succeed())
	DeferCleanup(func() {
		Expect(f.Node1.Run("sh", "-c", `kill -KILL "$(cat "$0.pid")"; umount -l "$0"; rm "$0.pid"`, dir)).Error().NotTo(HaveOccurred())
		_ = engine.Wait() // It was killed.
	})
	Eventually(f.Node1.Path).WithArguments(dir + ".pid").Should(BeAnExistingFile())
	return corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: dir}}
}
