package bench

import (
	"context"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// portableVolume returns a volume that any driver of that name can mount, with "file" in its bucket.
func portableVolume(options ...framework.VolumeOption) *framework.Volume {
	GinkgoHelper()
	volume := f.NewVolume(append(options,
		framework.WithEndpoint(framework.S3Endpoint), framework.WithOptions("region "+testenv.Region, "force-path-style"))...)
	f.S3.Put(volume.Bucket, "file", []byte("text"))
	return volume
}

// driverPods returns the pods outside the spec's namespace whose controller is of that kind, or all of them.
func driverPods(ownerKind string) []corev1.Pod {
	GinkgoHelper()
	var pods corev1.PodList
	Expect(f.Client.List(context.Background(), &pods, client.MatchingFieldsSelector{Selector: fields.OneTermNotEqualSelector("metadata.namespace", f.Namespace)})).To(Succeed())
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool {
		owner := metav1.GetControllerOf(&pod)
		return ownerKind != "" && (owner == nil || owner.Kind != ownerKind)
	})
}

// waitForRest waits until the driver has that many pods, all Ready, and then a moment more. The
// moment varies, so that samples do not fall in step with the kubelet's loops.
func waitForRest(pods int) {
	GinkgoHelper()
	Eventually(driverPods).WithArguments("").Should(And(HaveLen(pods), HaveEach(Satisfy(func(pod corev1.Pod) bool {
		return pod.DeletionTimestamp == nil && framework.IsReady(&pod)
	}))))
	time.Sleep(time.Second + time.Duration(rand.Intn(1000))*time.Millisecond)
}

// idlePods waits until the driver has no mount pod, and returns how many pods it then has.
func idlePods() int {
	GinkgoHelper()
	var count int
	Eventually(func(g Gomega) {
		count = len(driverPods(""))
		g.Expect(append(driverPods("DaemonSet"), driverPods("ReplicaSet")...)).To(HaveLen(count))
	}).Should(Succeed())
	waitForRest(count)
	return count
}

// readerPod returns a pod for node1 that reads one file and prints the time. Like most pods it has
// a service account token, so the kubelet waits for a volume even if there is no S3 volume.
func readerPod(volume *framework.Volume) *corev1.Pod {
	options := []framework.PodOption{framework.OnNode(f.Node1), framework.Workload("first-read", "-file=/etc/hostname"), requestCPU}
	if volume != nil {
		options = append(options, framework.Mount(volume), framework.Workload("first-read"))
	}
	pod := f.BuildPod("reader-"+rand.String(8), options...)
	pod.Spec.AutomountServiceAccountToken = new(true)
	return pod
}

// requestCPU gives each pod the same share of a busy node. Twenty such pods fit on two cores.
func requestCPU(pod *corev1.Pod) {
	pod.Spec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m")}
}

// secondsToFirstRead creates pods from readerPod, and returns the time until the last has read.
func secondsToFirstRead(pods ...*corev1.Pod) float64 {
	GinkgoHelper()
	start := time.Now()
	for _, pod := range pods {
		f.Create(pod)
	}
	var longest time.Duration
	for _, pod := range pods {
		var readAt time.Time
		Eventually(func() (err error) {
			readAt, err = time.Parse(time.RFC3339Nano, strings.TrimSpace(f.Logs(pod)))
			return err
		}).WithTimeout(5 * time.Minute).WithPolling(500 * time.Millisecond).Should(Succeed())
		longest = max(longest, readAt.Sub(start))
	}
	return longest.Seconds()
}
