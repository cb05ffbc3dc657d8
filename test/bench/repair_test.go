package bench

import (
	"context"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

// Each sample has a new mount, so that none is delayed as a crash loop.
var _ = DescribeTable("From a fault to the first good read", func(measure string, strike func(mountPod *corev1.Pod) time.Time) {
	var seconds []float64
	for range samples(9) {
		volume := f.NewVolume()
		f.S3.Put(volume.Bucket, "file", []byte("content"))
		reader := f.StartPod("reader", framework.OnNode(f.Node1), framework.Mount(volume), framework.NonRoot(), framework.Workload("read", "-interval=5ms"))
		f.WaitForProgress(reader)
		f.WaitReady() // The node has a spare again.
		struck := strike(f.MountPodOf(reader))
		Eventually(f.Stats).WithArguments(reader).Should(HaveField("Recovered", BeTemporally(">", struck)))
		seconds = append(seconds, f.WaitForProgress(reader).Recovered.Sub(struck).Seconds())
		f.Delete(reader)
	}
	recordMedian(measure, seconds, "s")
},
	Entry("when the engine crashes", "Repair after an engine crash", func(mountPod *corev1.Pod) time.Time {
		engine, struck := f.EngineProcess(mountPod), time.Now()
		engine.Signal(syscall.SIGKILL)
		return struck
	}),
	Entry("when the mount pod is lost", "Repair after a lost mount pod", func(mountPod *corev1.Pod) time.Time {
		// A deletion alone would leave the old engine serving until its successor is up.
		mounter, struck := f.Process(mountPod, names.Binary), time.Now()
		mounter.Signal(syscall.SIGKILL)
		Expect(f.Client.Delete(context.Background(), mountPod, client.GracePeriodSeconds(0))).To(Succeed())
		return struck
	}),
)
