package mountpod_test

import (
	"fmt"
	"maps"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"pgregory.net/rapid"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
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
	serial    int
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
		k8s.Add(sim.Node(node))
		return
	}
	k8s.Remove(sim.Node(node))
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
		k8s.Remove(&pods[which%len(pods)])
	}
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
		if slices.Equal(published, mount.Status.Published) {
			continue
		}
		mount.Status = v1alpha1.S3MountStatus{Phase: v1alpha1.MountMounted, Published: published}
		if len(published) == 0 {
			mount.Status = v1alpha1.S3MountStatus{Phase: v1alpha1.MountReleased, ReleasedPod: mount.Spec.MountPod.UID}
		}
		if k8s.Status().Update(ctx, &mount) == nil {
			for _, pod := range published {
				w.handedOut[use{pod, mount.Spec.Source.VolumeName}] = mount.UID
			}
		}
	}
}

// expectSafe holds at every moment: a pod stays on the mount that it was given.
func (w *world) expectSafe(g Gomega) {
	mounts, err := allMounts()
	g.Expect(err).NotTo(HaveOccurred())
	for u, uid := range w.handedOut {
		g.Expect(mounts).To(ContainElement(And(HaveField("UID", uid), HaveField("Spec.Workloads", ContainElement(HaveField("UID", u.pod))))))
	}
}

// expectSettled holds in the end: one mount for each use, one pod for each mount, and nothing else.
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
		g.Expect(mount.Spec.Workloads).NotTo(BeEmpty(), "%s has outlived its users", mount.Name)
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
	var handedOut int
	property.Check(4, func(t *rapid.T, g Gomega) {
		newCluster()
		defer clearCluster()
		w := &world{
			pods: map[string]*corev1.Pod{}, claims: map[string]*corev1.PersistentVolumeClaim{}, volumes: map[string]*corev1.PersistentVolume{},
			nodes: map[string]bool{node1: true, node2: true}, handedOut: map[use]types.UID{},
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
			handedOut += len(w.handedOut)
		}
		settle(t)
		t.Repeat(map[string]func(*rapid.T){
			"":                 func(*rapid.T) { w.expectSafe(g) },
			"advance a volume": func(t *rapid.T) { w.advanceVolume(anyVolume.Draw(t, "volume")) },
			"create a pod":     w.createPod,
			"create two pods":  func(t *rapid.T) { w.createPod(t); w.createPod(t) },
			"end a pod":        w.endPod,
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
})
