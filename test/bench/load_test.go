package bench

import (
	"encoding/json"
	"fmt"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
	"github.com/mountpoint-operator/mountpoint-operator/test/workload/data"
)

const (
	modelSize     = 512 << 20
	smallFiles    = 500
	smallFileSize = 16 << 10
	// keptPause is how long a kept mount has no pod.
	keptPause = 15 * time.Second
)

// loads are the samples of one kind of load.
type loads struct{ sinceCreation, reading, fetched []float64 }

func (l *loads) record(measure string) {
	recordMedian(measure+", from the pod's creation", l.sinceCreation, "s")
	recordMedian(measure+", reading alone", l.reading, "s")
	recordMedian(measure+", fetched", l.fetched, "times")
}

// loadSetting is a volume's attributes. Another driver ignores all but the cache.
type loadSetting struct {
	name       string
	attributes map[string]string
}

var loadSettings = []loadSetting{
	{"cache, kernel's read-ahead", map[string]string{"cache": "emptyDir", "readAhead": "128Ki"}},
	{"cache", map[string]string{"cache": "emptyDir"}},
	{"preload", map[string]string{"cache": "emptyDir", "preload": "**", "keepMounted": "10m"}},
}

var _ = DescribeTable("Loading from a distant store", anyDriver, framework.MountpointOnly, func(name, how, path string) {
	proxy, bucket := f.StartProxy(), f.S3.NewBucket()
	distant := proxy.Distant(f.S3)
	if how == "small" {
		for i := range smallFiles {
			distant.Put(bucket, fmt.Sprint(path, "/", i), smallFileSize)
		}
	} else {
		distant.Put(bucket, path, modelSize)
	}
	load := func(volume *framework.Volume, into *loads) {
		distant.Fetched()
		created := time.Now()
		pod := f.CreatePod("loader-"+rand.String(8), framework.OnNode(f.Node1), framework.Mount(volume), framework.NonRoot(),
			framework.Workload("load", "-how="+how, "-path="+framework.DataDir+"/"+path))
		var done data.Load
		Eventually(func() error { return json.Unmarshal([]byte(f.Logs(pod)), &done) }).WithTimeout(10 * time.Minute).WithPolling(time.Second).Should(Succeed())
		f.Delete(pod)
		into.sinceCreation = append(into.sinceCreation, done.Ended.Sub(created).Seconds())
		into.reading = append(into.reading, done.Ended.Sub(done.Began).Seconds())
		into.fetched = append(into.fetched, float64(distant.Fetched())/float64(done.Bytes))
		GinkgoWriter.Printf("loaded after %.1f s, having fetched %.2f times\n", done.Ended.Sub(created).Seconds(), into.fetched[len(into.fetched)-1])
	}

	idle, first, next := idlePods(), make([]loads, len(loadSettings)), loads{}
	for range samples(5) {
		for i, setting := range loadSettings {
			// Against Amazon S3 there is no store guard.
			options := []framework.VolumeOption{
				framework.WithBucket(bucket), framework.WithAttribute("storeGuard", "false"),
				framework.WithOnlyOptions("allow-other", "region "+testenv.Region, "force-path-style"), framework.WithEndpoint(proxy.URL),
			}
			for key, value := range setting.attributes {
				options = append(options, framework.WithAttribute(key, value))
			}
			volume := f.NewVolume(options...)
			waitForRest(idle)
			load(volume, &first[i])
			if how == "mapped" && setting.attributes["keepMounted"] != "" {
				time.Sleep(keptPause)
				load(volume, &next)
			}
			f.Delete(volume.Claim, volume.PV)
		}
	}
	for i, setting := range loadSettings {
		first[i].record(name + ", " + setting.name)
	}
	if next.reading != nil {
		next.record(name + ", next pod")
	}
},
	EntryDescription("%[1]s"),
	Entry(nil, "Mapped", "mapped", "model"),
	Entry(nil, "In order", "ordered", "model"),
	Entry(nil, "Many files", "small", "files"),
)
