package mountpod_test

import (
	"fmt"
	"maps"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/property"
	"github.com/mountpoint-operator/mountpoint-operator/test/sim"
)

// world is the model: what has been done to the cluster, and what the plugin has handed out.
type world struct {
	pods    map[string]*corev1.Pod
	claims  map[string]*corev1.PersistentVolumeClaim
	volumes map[string]*corev1.PersistentVolume
	nodes   map[string]bool
	// handedOut holds the S3Mount that each pod got for a volume.
	handedOut map[use]types.UID
	// held has the S3Mounts whose pods hold unsent files, by name, and lossy those that must report a loss.
	held   map[string]holding
	lossy  map[string]bool
	serial int
}

type holding struct {
	node string
	pod  *corev1.Pod
}

type use struct {
	pod    types.UID
	volume string
}

var (
	anyNode    = rapid.SampledFrom([]string{node1, node2})
	anyVolume  = rapid.SampledFrom([]string{"a", "b", "c", "foreign"})
	anyKind    = rapid.SampledFrom([]runtime.Object{&corev1.Pod{}, &v1alpha1.S3Mount{}, &corev1.PersistentVolume{}, &corev1.Node{}})
	anyFSGroup = rapid.SampledFrom([]*int64{nil, new(int64(0))})
)

func pick[T any](t *rapid.T, from map[string]T) T {
	if len(from) == 0 {
		t.Skip("there is none")
	}
	return from[rapid.SampledFrom(slices.Sorted(maps.Keys(from))).Draw(t, "name")]
}

func (w *world) createPod(t *rapid.T) {
	w.serial++
	claims := rapid.SliceOfNDistinct(anyVolume, 1, 3, rapid.ID).Draw(t, "claims")
	pod := sim.Pod(apps, fmt.Sprint("pod-", w.serial), rapid.SampledFrom([]string{node1, node2, ""}).Draw(t, "node"), claims...)
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{FSGroup: anyFSGroup.Draw(t, "fsGroup")}
	k8s.Add(pod)
	w.pods[pod.Name] = pod
}

func (w *world) schedulePod(t *rapid.T) {
	if pod, node := pick(t, w.pods), anyNode.Draw(t, "node"); pod.Spec.NodeName == "" {
		Expect(k8s.Schedule(pod, node)).To(Succeed())
		pod.Spec.NodeName = node
	}
}

func (w *world) endPod(t *rapid.T) {
	pod := pick(t, w.pods)
	if rapid.Bool().Draw(t, "finishes") {
		k8s.SetStatus(pod, corev1.PodStatus{Phase: corev1.PodSucceeded})
	} else {
		k8s.Remove(pod)
	}
	delete(w.pods, pod.Name)
	maps.DeleteFunc(w.handedOut, func(u use, _ types.UID) bool { return u.pod == pod.UID })
}

// advanceVolume makes the claim, binds it, and from then on edits its volume.
func (w *world) advanceVolume(name string) {
	pv, claim := sim.Volume(apps, name)
	switch {
	case w.claims[name] == nil:
		k8s.Add(claim)
		w.claims[name] = claim
	case w.volumes[name] == nil:
		if name == "foreign" {
			pv.Spec.CSI.Driver = "other.example.com"
		}
		k8s.Bind(pv, w.claims[name])
		w.volumes[name] = pv
	default:
		w.serial++
		k8s.Edit(w.volumes[name], func() { w.volumes[name].Spec.MountOptions = []string{fmt.Sprint("uid=", w.serial)} })
	}
}

// toggleNode deletes a Node, or brings it back.
func (w *world) toggleNode(t *rapid.T) {
	node := anyNode.Draw(t, "node")
	if w.nodes[node] && rapid.IntRange(0, 2).Draw(t, "luck") < 2 {
		return // Deleting a node undoes much, so it is rare.
	}
	if w.nodes[node] = !w.nodes[node]; w.nodes[node] {
		// A plugin that came back first would report the loss itself.
		controller.CatchUp()
		Eventually(allMounts).ShouldNot(ContainElement(And(HaveField("Spec.NodeName", node), HaveField("Status.HeldPods", Not(BeEmpty())))))
		k8s.Add(sim.Node(node))
		return
	}
	k8s.Remove(sim.Node(node))
	for name, h := range w.held {
		if h.node == node {
			w.lossy[name] = true
			delete(w.held, name)
		}
	}
	w.collectGarbage()
}

// collectGarbage removes the pods of nodes that do not exist, as kube-controller-manager does.
func (w *world) collectGarbage() {
	for _, pod := range w.pods {
		if node := pod.Spec.NodeName; node != "" && !w.nodes[node] {
			k8s.Remove(pod)
			delete(w.pods, pod.Name)
			maps.DeleteFunc(w.handedOut, func(u use, _ types.UID) bool { return u.pod == pod.UID })
		}
	}
}

func (w *world) loseMountPod(t *rapid.T) {
	which := rapid.IntRange(0, 9).Draw(t, "which")
	pods, err := mountPods()
	Expect(err).NotTo(HaveOccurred())
	if len(pods) > 0 {
		lost := &pods[which%len(pods)]
		if name := lost.Labels[names.LabelMount]; w.held[name].pod != nil && w.held[name].pod.UID == lost.UID {
			w.endHolding(name, true)
		}
		k8s.Remove(lost)
	}
}

// hold plays a plugin that finds unsent files in the pod of a published mount, which may then crash.
func (w *world) hold(t *rapid.T) {
	which, crashes := rapid.IntRange(0, 9).Draw(t, "which"), rapid.Bool().Draw(t, "crashes")
	mounts, err := allMounts()
	Expect(err).NotTo(HaveOccurred())
	handedOut := slices.Collect(maps.Values(w.handedOut))
	mounts = slices.DeleteFunc(mounts, func(m v1alpha1.S3Mount) bool { return !slices.Contains(handedOut, m.UID) || w.held[m.Name].pod != nil })
	if len(mounts) == 0 {
		return
	}
	mount := &mounts[which%len(mounts)]
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: sim.MountNamespace, Name: mount.Spec.MountPod.Name}}
	if k8s.Refresh(pod) != nil || pod.UID != mount.Spec.MountPod.UID || pod.DeletionTimestamp != nil {
		return
	}
	mount.Status.HeldPods = []v1alpha1.HeldPod{{Name: pod.Name, UID: pod.UID}}
	if k8s.Status().Update(ctx, mount) == nil {
		w.held[mount.Name] = holding{mount.Spec.NodeName, pod}
		if crashes {
			k8s.SetStatus(pod, crashLoop())
		}
	}
}

// endHolding plays a plugin whose held pod has sent its files, or has lost them.
func (w *world) endHolding(name string, lost bool) {
	k8s.SetStatus(w.held[name].pod, sim.Running())
	mount := &v1alpha1.S3Mount{ObjectMeta: metav1.ObjectMeta{Name: name}}
	k8s.EditStatus(mount, func() {
		if mount.Status.HeldPods = nil; lost {
			mount.Status.Losses = []v1alpha1.Loss{{Time: metav1.Now(), Message: "lost"}}
		}
	})
	delete(w.held, name)
	if lost {
		w.lossy[name] = true
	}
}

func (w *world) finishUploads(t *rapid.T) {
	w.endHolding(pick(t, w.held).pod.Labels[names.LabelMount], rapid.Bool().Draw(t, "lost"))
}

// runPlugins publishes each assigned volume once, and releases mounts whose workloads have ended.
func (w *world) runPlugins() {
	mounts, err := allMounts()
	Expect(err).NotTo(HaveOccurred())
	for _, mount := range mounts {
		if !w.nodes[mount.Spec.NodeName] || mount.Spec.MountPod == nil {
			continue
		}
		var published []types.UID
		for _, pod := range w.pods {
			got, has := w.handedOut[use{pod.UID, mount.Spec.Source.VolumeName}]
			if got == mount.UID || (!has && mount.Spec.Workload(pod.UID) != nil) {
				published = append(published, pod.UID)
			}
		}
		slices.Sort(published)
		status := &mount.Status
		if drained := status.Phase == v1alpha1.MountDraining && len(status.HeldPods) == 0; !drained && slices.Equal(published, status.Published) {
			continue
		}
		switch status.Published, status.ReleasedPod = published, ""; {
		case len(published) > 0:
			status.Phase = v1alpha1.MountMounted
		case len(status.HeldPods) > 0:
			status.Phase = v1alpha1.MountDraining
		default:
			status.Phase, status.ReleasedPod = v1alpha1.MountReleased, mount.Spec.MountPod.UID
		}
		if k8s.Status().Update(ctx, &mount) == nil {
			for _, pod := range published {
				w.handedOut[use{pod, mount.Spec.Source.VolumeName}] = mount.UID
			}
		}
	}
}

// expectSafe holds at every moment: a pod stays on the mount that it was given, a held pod stays
// in place, and no loss is forgotten.
func (w *world) expectSafe(g Gomega) {
	mounts, err := allMounts()
	g.Expect(err).NotTo(HaveOccurred())
	for u, uid := range w.handedOut {
		g.Expect(mounts).To(ContainElement(And(HaveField("UID", uid), HaveField("Spec.Workloads", ContainElement(HaveField("UID", u.pod))))))
	}
	for name, h := range w.held {
		g.Expect(deleted(h.pod)).To(BeFalse(), "held pod %s", h.pod.Name)
		g.Expect(mounts).To(ContainElement(And(HaveField("Name", name), HaveField("Spec.MountPod.UID", h.pod.UID))))
	}
	for name := range w.lossy {
		g.Expect(mounts).To(ContainElement(HaveField("Name", name)))
	}
}

// expectSettled holds in the end: one mount for each use, one pod for each mount, and beside
// those only what is held or has a loss to report.
func (w *world) expectSettled(g Gomega) {
	w.runPlugins()
	wanted, listed := []use{}, []use{}
	for _, pod := range w.pods {
		for _, volume := range pod.Spec.Volumes {
			if w.nodes[pod.Spec.NodeName] && w.volumes[volume.Name] != nil && volume.Name != "foreign" {
				wanted = append(wanted, use{pod.UID, volume.Name})
			}
		}
	}
	mounts, err := allMounts()
	g.Expect(err).NotTo(HaveOccurred())
	var assigned []OmegaMatcher
	for _, mount := range mounts {
		reported := len(mount.Status.Losses) > 0
		g.Expect(reported).To(Equal(w.lossy[mount.Name]), "the losses of %s", mount.Name)
		if len(mount.Spec.Workloads) == 0 && w.held[mount.Name].pod == nil {
			g.Expect(w.lossy).To(HaveKey(mount.Name), "%s has outlived its users", mount.Name)
			g.Expect(mount.Idle()).To(BeTrue())
			continue
		}
		g.Expect(mount.Spec.MountPod).NotTo(BeNil())
		assigned = append(assigned, HaveField("UID", mount.Spec.MountPod.UID))
		for _, workload := range mount.Spec.Workloads {
			g.Expect(w.pods).To(HaveKeyWithValue(workload.Name, HaveField("Spec.NodeName", mount.Spec.NodeName)))
			listed = append(listed, use{workload.UID, mount.Spec.Source.VolumeName})
		}
	}
	g.Expect(listed).To(ConsistOf(wanted))
	g.Expect(mountPods()).To(ConsistOf(assigned))
}

var _ = It("settles on one mount for each pod and volume, whatever happens in whatever order", func() {
	var handedOut, held, lossy int
	property.Check(4, func(t *rapid.T, g Gomega) {
		newCluster()
		defer clearCluster()
		w := &world{
			pods: map[string]*corev1.Pod{}, claims: map[string]*corev1.PersistentVolumeClaim{}, volumes: map[string]*corev1.PersistentVolume{},
			nodes: map[string]bool{node1: true, node2: true}, handedOut: map[use]types.UID{},
			held: map[string]holding{}, lossy: map[string]bool{},
		}
		// A short run must reach published mounts, so it starts with some volumes bound and pods placed.
		for _, name := range []string{"a", "a", "b", "b", "c", "foreign", "foreign"} {
			w.advanceVolume(name)
		}
		for range 4 {
			w.createPod(t)
		}
		settle := func(*rapid.T) {
			w.collectGarbage()
			controller.CatchUp()
			g.Eventually(w.expectSettled).WithTimeout(settleTimeout).Should(Succeed())
			w.runPlugins()
			handedOut, held, lossy = handedOut+len(w.handedOut), held+len(w.held), lossy+len(w.lossy)
		}
		settle(t)
		w.hold(t)
		w.hold(t)
		t.Repeat(map[string]func(*rapid.T){
			"":                 func(*rapid.T) { w.expectSafe(g) },
			"advance a volume": func(t *rapid.T) { w.advanceVolume(anyVolume.Draw(t, "volume")) },
			"create a pod":     w.createPod,
			"create two pods":  func(t *rapid.T) { w.createPod(t); w.createPod(t) },
			"end a pod":        w.endPod,
			"finish uploads":   w.finishUploads,
			"hold a mount pod": w.hold,
			"lose a mount pod": w.loseMountPod,
			"publish":          func(*rapid.T) { w.runPlugins() },
			"restart":          func(*rapid.T) { restartController() },
			"schedule a pod":   w.schedulePod,
			"settle":           settle,
			"stall a watch":    func(t *rapid.T) { controller.Hold(anyKind.Draw(t, "kind")) },
			"start a spare":    func(t *rapid.T) { k8s.NewSpare(cluster, anyNode.Draw(t, "node")) },
			"toggle a node":    w.toggleNode,
		})
		settle(t)
		w.expectSafe(g)
		GinkgoWriter.Printf("settled with %d volumes handed out\n", len(w.handedOut))
	})
	Expect(handedOut).To(BeNumerically(">", 10), "the cases hardly published anything")
	Expect(min(held, lossy)).To(BeNumerically(">", 0), "the cases held or lost nothing")
})
