package status

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// Overview is the output of `status`. In each list, entries with a problem come first.
type Overview struct {
	Healthy  bool      `json:"healthy"`
	Problems []Finding `json:"problems"`
	// Warnings are the MountpointCluster's conditions that do not affect Ready, and volumes that are full or cannot be counted.
	Warnings []Finding `json:"warnings"`
	Units    []Unit    `json:"units"`
	Nodes    []Node    `json:"nodes"`
	Mounts   []Mount   `json:"mounts"`
	Usage    []Usage   `json:"usage"`
}

// Finding is a problem, on the object to look at.
type Finding struct {
	Object string `json:"object"`
	// Message is the problem as one text.
	Message string `json:"message"`
	problem.Problem
}

// Unit is a condition of the MountpointCluster.
type Unit struct {
	Name    string `json:"name"`
	Ready   bool   `json:"ready"`
	Reason  string `json:"reason"`
	Message string `json:"message,omitempty"`
}

// Node is a node that has, or needs, a plugin.
type Node struct {
	Name    string `json:"name"`
	Ready   bool   `json:"ready"`
	Plugin  string `json:"plugin,omitempty"`
	Tainted bool   `json:"tainted"`
	Spare   bool   `json:"spare"`
	Mounts  int    `json:"mounts"`
	Problem string `json:"problem,omitempty"`
}

// Mount is an S3Mount.
type Mount struct {
	Name     string              `json:"name"`
	Node     string              `json:"node"`
	Volume   string              `json:"volume"`
	Engine   v1alpha1.Engine     `json:"engine"`
	Phase    v1alpha1.MountPhase `json:"phase"`
	MountPod string              `json:"mountPod,omitempty"`
	// HeldPods are the mount pods whose disks may hold unsent files.
	HeldPods  []string `json:"heldPods,omitempty"`
	Repairs   int32    `json:"repairs"`
	Workloads []string `json:"workloads"`
	Problem   string   `json:"problem,omitempty"`
}

// Summarize makes the report. With a namespace, it lists only the mounts of its pods and claims.
func Summarize(s *Snapshot, namespace string) *Overview {
	r := &Overview{Problems: []Finding{}, Warnings: []Finding{}, Units: []Unit{}, Nodes: []Node{}, Mounts: []Mount{}, Usage: []Usage{}}
	if s.Cluster == nil {
		r.add(clusterObject, problem.New("NoMountpointCluster", "it does not exist, so no S3 volume can be mounted").WithFix(problem.Admin, "install the operator and create it"))
		return r
	}
	r.addUnits(s)
	r.addNodes(s)
	r.addMounts(s, namespace)
	r.addVolumes(s.Volumes, namespace)
	r.addUsage(s, namespace)
	r.Healthy = len(r.Problems) == 0
	return r
}

const clusterObject = "mountpointcluster/" + v1alpha1.ClusterName

func (r *Overview) add(object string, p problem.Problem) {
	if p.Cause != "" {
		r.Problems = append(r.Problems, Finding{object, p.Error(), p})
	}
}

// wrongFirst moves the entries that are not fine to the front, and otherwise keeps their order.
func wrongFirst[T any](entries []T, fine func(T) bool) {
	rank := map[bool]int{false: 0, true: 1}
	slices.SortStableFunc(entries, func(a, b T) int { return rank[fine(a)] - rank[fine(b)] })
}

func (r *Overview) addUnits(s *Snapshot) {
	cluster := s.Cluster
	switch {
	case !slices.ContainsFunc(s.Operators, func(pod corev1.Pod) bool { return mountpod.Ready(&pod) }):
		r.add("deployment/"+names.Operator, problem.New("OperatorNotRunning", "no operator pod is ready, so the units' state may be out of date").WithFix(problem.Admin, "check its pods"))
	case cluster.Status.ObservedGeneration != cluster.Generation:
		r.add(clusterObject, problem.New("NotApplied", "the operator has not applied the latest spec yet"))
	}
	if cluster.DeletionTimestamp != nil {
		r.add(clusterObject, problem.New(names.ReasonDriverRemoved, "it is being deleted"))
	}
	for _, condition := range cluster.Status.Conditions {
		name, isUnit := strings.CutSuffix(condition.Type, v1alpha1.ConditionReady)
		switch {
		case name == "" || name == v1alpha1.ConditionReconciling || name == v1alpha1.ConditionStalled:
			continue // these sum up the others
		case !isUnit:
			r.Warnings = append(r.Warnings, Finding{condition.Type, condition.Message, problem.New(condition.Reason, "%s", condition.Message)})
			continue
		}
		unit := Unit{Name: name, Ready: condition.Status == metav1.ConditionTrue, Reason: condition.Reason, Message: condition.Message}
		r.Units = append(r.Units, unit)
		if !unit.Ready {
			r.add("unit/"+unit.Name, problem.New(unit.Reason, "%s", cmp.Or(unit.Message, unit.Reason)))
		}
	}
	wrongFirst(r.Units, func(unit Unit) bool { return unit.Ready })
}

func (r *Overview) addNodes(s *Snapshot) {
	mounts, spares, csiNodes := map[string]int{}, map[string]bool{}, map[string]*storagev1.CSINode{}
	for _, mount := range s.Mounts {
		if !mount.Idle() {
			mounts[mount.Spec.NodeName]++
		}
	}
	for _, pod := range s.MountPods {
		if mountpod.IsSpare(&pod) && mountpod.Ready(&pod) {
			spares[pod.Spec.NodeName] = true
		}
	}
	for i := range s.CSINodes {
		csiNodes[s.CSINodes[i].Name] = &s.CSINodes[i]
	}
	for _, node := range s.Nodes {
		entry := Node{Name: node.Name, Spare: spares[node.Name], Mounts: mounts[node.Name]}
		entry.Tainted = slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == names.TaintNotReady })
		plugin := view.PodOn(s.Plugins, node.Name)
		if plugin == nil && !entry.Tainted && entry.Mounts == 0 {
			continue // outside the plugin's placement
		}
		if plugin != nil {
			entry.Plugin = plugin.Name
		}
		trouble := nodeProblem(&node, plugin, mountpod.Registered(csiNodes[node.Name], s.Cluster.Spec.DriverName), entry.Tainted)
		entry.Problem, entry.Ready = trouble.Error(), trouble.Cause == ""
		r.Nodes = append(r.Nodes, entry)
		r.add("node/"+node.Name, trouble)
	}
	wrongFirst(r.Nodes, func(node Node) bool { return node.Ready })
}

func nodeProblem(node *corev1.Node, plugin *corev1.Pod, registered, tainted bool) problem.Problem {
	const down = "NodePluginDown"
	switch {
	case !mountpod.NodeReady(node):
		return problem.New("NodeNotReady", "the node is not Ready")
	case plugin == nil:
		return problem.New(down, "it has no node plugin")
	case !mountpod.Ready(plugin):
		return problem.New(down, "its node plugin %s is not ready: %s", plugin.Name, view.Trouble(plugin))
	case !registered:
		return problem.New(down, "its node plugin is not registered with the kubelet")
	case tainted:
		return problem.New("NodeTainted", "it is still tainted, though its node plugin is ready").WithFix(problem.Admin, "check the controller")
	default:
		return problem.Problem{}
	}
}

func (r *Overview) addVolumes(volumes []corev1.PersistentVolume, namespace string) {
	for _, pv := range volumes {
		if namespace == "" || pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.Namespace == namespace {
			r.add("persistentvolume/"+pv.Name, problem.New("ReclaimBlocked", "%s", pv.Annotations[class.AnnotationReclaimBlocked]))
		}
	}
}
