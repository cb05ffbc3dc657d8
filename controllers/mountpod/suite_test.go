package mountpod_test

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/controllers/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/test/sim"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const (
	apps  = "default"
	node1 = "node1"
	node2 = "node2"

	settleTimeout = 30 * time.Second
)

var (
	ctx        = context.Background()
	server     *testenv.APIServer
	k8s        sim.Cluster
	cluster    *v1alpha1.MountpointCluster
	controller *sim.Manager
	requests   requestLog
)

func TestMountPod(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(settleTimeout)
	SetDefaultConsistentlyDuration(150 * time.Millisecond)
	RunSpecs(t, "Mount-pod reconciler")
}

var _ = BeforeSuite(func() {
	server = testenv.StartAPIServer(sim.WithoutControllers)
	k8s = sim.Cluster{Client: server.Client}
	k8s.Prepare()
})

// onTwoNodes gives each spec of the container an empty cluster with a running controller.
func onTwoNodes() {
	BeforeEach(func() {
		DeferCleanup(clearCluster)
		newCluster()
	})
}

func newCluster() {
	GinkgoHelper()
	cluster = k8s.NewMountpointCluster(v1alpha1.MountpointClusterSpec{})
	k8s.Add(sim.Node(node1), sim.Node(node2))
	startController()
}

func clearCluster() {
	controller.Stop()
	in := func(namespace string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: namespace} }
	k8s.Clear(&corev1.Pod{ObjectMeta: in(apps)}, &corev1.Pod{ObjectMeta: in(sim.MountNamespace)},
		&corev1.PersistentVolumeClaim{ObjectMeta: in(apps)}, &corev1.ServiceAccount{ObjectMeta: in(apps)},
		&corev1.PersistentVolume{}, &corev1.Node{}, &v1alpha1.S3Mount{}, &v1alpha1.MountpointCluster{})
}

func startController() {
	GinkgoHelper()
	config := rest.CopyConfig(server.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return recordingTransport{next} })
	controller = sim.StartManager(config, func(ctx context.Context, mgr manager.Manager) error {
		return mountpod.Setup(ctx, mgr, mountpod.Options{MounterImage: sim.Image})
	})
}

// requestLog holds the controller's requests about pods and S3Mounts, other than lists and watches.
type requestLog struct {
	mutex sync.Mutex
	lines []string
}

func (l *requestLog) take() []string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	lines := l.lines
	l.lines = nil
	return lines
}

type recordingTransport struct{ next http.RoundTripper }

func (t recordingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	for _, resource := range []string{"pods", "s3mounts"} {
		if strings.Contains(request.URL.Path, "/"+resource) && request.URL.RawQuery == "" {
			requests.mutex.Lock()
			requests.lines = append(requests.lines, request.Method+" "+resource)
			requests.mutex.Unlock()
		}
	}
	return t.next.RoundTrip(request)
}

// restartController also makes sure that the cache has all that was written so far.
func restartController() {
	GinkgoHelper()
	controller.Stop()
	startController()
}

// editCluster changes the spec so that no later change can overtake this one.
func editCluster(change func(*v1alpha1.MountpointClusterSpec)) {
	GinkgoHelper()
	k8s.Edit(cluster, func() { change(&cluster.Spec) })
	restartController()
}

func newVolume(name string, changes ...func(*corev1.PersistentVolume)) *corev1.PersistentVolume {
	GinkgoHelper()
	pv, claim := sim.Volume(apps, name)
	for _, change := range changes {
		change(pv)
	}
	k8s.Add(claim)
	k8s.Bind(pv, claim)
	return pv
}

func attribute(name, value string) func(*corev1.PersistentVolume) {
	return func(pv *corev1.PersistentVolume) { pv.Spec.CSI.VolumeAttributes[name] = value }
}

func newPod(name, node string, claims ...string) *corev1.Pod {
	GinkgoHelper()
	pod := sim.Pod(apps, name, node, claims...)
	k8s.Add(pod)
	return pod
}

func allMounts() ([]v1alpha1.S3Mount, error) {
	var mounts v1alpha1.S3MountList
	err := k8s.List(ctx, &mounts)
	return mounts.Items, err
}

func mountsOf(pod *corev1.Pod) ([]v1alpha1.S3Mount, error) {
	mounts, err := allMounts()
	return slices.DeleteFunc(mounts, func(mount v1alpha1.S3Mount) bool { return mount.Spec.Workload(pod.UID) == nil }), err
}

// mountOf waits until the pod has exactly one mount, with a mount pod and whatever else is asked of it.
func mountOf(pod *corev1.Pod, more ...OmegaMatcher) *v1alpha1.S3Mount {
	GinkgoHelper()
	var mounts []v1alpha1.S3Mount
	Eventually(func() (_ []v1alpha1.S3Mount, err error) {
		mounts, err = mountsOf(pod)
		return mounts, err
	}).Should(HaveExactElements(And(HaveField("Spec.MountPod", Not(BeNil())), And(more...))))
	return &mounts[0]
}

func podOf(mount *v1alpha1.S3Mount) *corev1.Pod {
	GinkgoHelper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: sim.MountNamespace, Name: mount.Spec.MountPod.Name}}
	Expect(k8s.Refresh(pod)).To(Succeed())
	Expect(pod.UID).To(Equal(mount.Spec.MountPod.UID))
	return pod
}

func otherPodThan(pod *corev1.Pod) OmegaMatcher {
	return HaveField("Spec.MountPod.UID", Not(Equal(pod.UID)))
}

// mountPods returns the pods that belong to a mount and are not being deleted.
func mountPods() ([]corev1.Pod, error) {
	var pods corev1.PodList
	err := k8s.List(ctx, &pods, client.InNamespace(sim.MountNamespace), client.HasLabels{names.LabelMount})
	return slices.DeleteFunc(pods.Items, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }), err
}

// runMountPod plays the scheduler and the kubelet for the mount's pod.
func runMountPod(mount *v1alpha1.S3Mount) *corev1.Pod {
	GinkgoHelper()
	pod := podOf(mount)
	if pod.Spec.NodeName == "" {
		Expect(k8s.Schedule(pod, mount.Spec.NodeName)).To(Succeed())
	}
	k8s.SetStatus(pod, sim.Running())
	return pod
}

func crashLoop() corev1.PodStatus {
	status := sim.Running()
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady })
	status.ContainerStatuses = []corev1.ContainerStatus{{
		Name: "mounter", RestartCount: 2,
		State:                corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}},
		LastTerminationState: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137}},
	}}
	return status
}

// serve plays the plugin and the kubelet until the workload runs, and returns its mount and mount pod.
func serve(workload *corev1.Pod) (*v1alpha1.S3Mount, *corev1.Pod) {
	GinkgoHelper()
	mount := mountOf(workload)
	pod := runMountPod(mount)
	k8s.EditStatus(mount, func() {
		mount.Status = v1alpha1.S3MountStatus{
			Phase: v1alpha1.MountMounted, ServingPod: pod.UID, Published: append([]types.UID{workload.UID}, mount.Status.Published...),
		}
	})
	k8s.SetStatus(workload, sim.Running())
	return mount, pod
}

// release plays the plugin after the last unpublish.
func release(mount *v1alpha1.S3Mount) {
	GinkgoHelper()
	k8s.EditStatus(mount, func() {
		mount.Status = v1alpha1.S3MountStatus{Phase: v1alpha1.MountReleased, ReleasedPod: mount.Status.ServingPod, Losses: mount.Status.Losses}
	})
}

// deleted reports whether the object is gone or being deleted.
func deleted(object client.Object) (bool, error) {
	fresh := object.DeepCopyObject().(client.Object)
	err := k8s.Refresh(fresh)
	if apierrors.IsNotFound(err) {
		return true, nil
	}
	return fresh.GetUID() != object.GetUID() || fresh.GetDeletionTimestamp() != nil, err
}

func expectEvent(pod *corev1.Pod, reason string, texts ...string) {
	GinkgoHelper()
	matchers := []OmegaMatcher{HavePrefix(reason + ": ")}
	for _, text := range texts {
		matchers = append(matchers, ContainSubstring(text))
	}
	Eventually(k8s.Events).WithArguments(pod).Should(ContainElement(And(matchers...)))
}

// problemsOf returns the problems that the pod's events carry as values.
func problemsOf(pod *corev1.Pod) ([]problem.Problem, error) {
	var events corev1.EventList
	err := k8s.List(ctx, &events, client.MatchingFields{"involvedObject.uid": string(pod.UID)})
	var problems []problem.Problem
	for _, event := range events.Items {
		if p, found := problem.FromAnnotations(event.Annotations); found {
			problems = append(problems, p)
		}
	}
	return problems, err
}

// expectSteady checks that the workload's mount keeps its pod, and that the pod is not deleted.
func expectSteady(workload, mountPod *corev1.Pod) {
	GinkgoHelper()
	Consistently(func(g Gomega) {
		g.Expect(mountsOf(workload)).To(HaveExactElements(HaveField("Spec.MountPod.UID", mountPod.UID)))
		g.Expect(deleted(mountPod)).To(BeFalse())
	}).Should(Succeed())
}
