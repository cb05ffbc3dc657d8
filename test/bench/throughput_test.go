package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
	"github.com/mountpoint-operator/mountpoint-operator/test/workload/data"
)

// dataPath is one way from a program to the bucket.
type dataPath struct {
	name string
	// run runs the workload "throughput" in a new directory of that name, and returns its output.
	run     func(dir string) string
	results []data.Throughput
}

var _ = Describe("Throughput", anyDriver, framework.MountpointOnly, func() {
	It("against the bare engine", func() {
		paths := []*dataPath{
			bareEngine(),
			throughDriver("driver", framework.WithAttribute("storeGuard", "false")),
			throughDriver("store guard"),
		}
		// Round 0 warms up. Each round starts with another path, so that drift favours none.
		for round := range samples(9) + 1 {
			for i := range paths {
				path := paths[(round+i)%len(paths)]
				var result data.Throughput
				Expect(json.Unmarshal([]byte(path.run(fmt.Sprint("round", round))), &result)).To(Succeed())
				if round > 0 {
					path.results = append(path.results, result)
				}
			}
		}
		compare := func(measure, unit string, pick func(data.Throughput) float64) {
			var bare []float64
			for _, result := range paths[0].results {
				bare = append(bare, pick(result))
			}
			recordMedian(measure+", bare engine", bare, unit)
			for _, path := range paths[1:] {
				var ratios []float64
				for round, result := range path.results {
					ratios = append(ratios, pick(result)/bare[round])
				}
				recordMedian(measure+", "+path.name, ratios, "of bare")
			}
		}
		compare("Sequential write", "MiB/s", func(t data.Throughput) float64 { return t.Write })
		compare("Sequential read", "MiB/s", func(t data.Throughput) float64 { return t.Read })
		compare("Small files", "files/s", func(t data.Throughput) float64 { return t.SmallFiles })
	})
})

func throughDriver(name string, options ...framework.VolumeOption) *dataPath {
	GinkgoHelper()
	volume := portableVolume(options...)
	pod := f.StartPod(volume.PV.Name, framework.Mount(volume), framework.OnNode(f.Node1))
	return &dataPath{name: name, run: func(dir string) string { return f.Sh(pod, "workload throughput -dir=/data/"+dir) }}
}

// bareEngine runs mount-s3 on node1 itself, with no driver and no container.
func bareEngine() *dataPath {
	GinkgoHelper()
	const script = `mkdir -p /run/bare && exec 3<>/dev/fuse &&
		mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0,default_permissions,allow_other,noatime bare /run/bare &&
		echo $$ >/run/bare.pid && exec "$@"`
	engine := f.Node1.Command("sh", "-c", script, "-", cmp.Or(os.Getenv("MOUNT_S3"), "mount-s3"), "--foreground",
		"--endpoint-url", framework.S3Endpoint, "--region", testenv.Region, "--force-path-style",
		"--allow-delete", "--allow-overwrite", "--allow-other", f.S3.NewBucket(), "/dev/fd/3")
	engine.Env = append(os.Environ(), "AWS_ACCESS_KEY_ID="+f.S3.AccessKey, "AWS_SECRET_ACCESS_KEY="+f.S3.SecretKey)
	engine.Stdout, engine.Stderr = GinkgoWriter, GinkgoWriter
	Expect(engine.Start()).To(Succeed())
	DeferCleanup(func() {
		Expect(f.Node1.Run("sh", "-c", `kill -KILL "$(cat /run/bare.pid)"; umount -l /run/bare; rm /run/bare.pid`)).Error().NotTo(HaveOccurred())
		_ = engine.Wait() // It was killed.
	})
	Eventually(f.Node1.Path).WithArguments("/run/bare.pid").Should(BeAnExistingFile())
	return &dataPath{name: "bare engine", run: func(dir string) string {
		out, err := f.Node1.Run(testenv.RepoPath("bin", "workload"), "throughput", "-dir=/run/bare/"+dir)
		Expect(err).NotTo(HaveOccurred())
		return out
	}}
}
