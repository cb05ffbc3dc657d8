package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/class"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// Overview is the output of `status`. In each list, entries with a problem come first.
type Overview struct {
	Healthy  bool      `json:"healthy"`
	Problems []Problem `json:"problems"`
	// Warnings are the MountpointCluster's conditions that do not affect Ready.
	Warnings []Problem `json:"warnings"`
	Units    []Unit    `json:"units"`
	Nodes    []Node    `json:"nodes"`
	Mounts   []Mount   `json:"mounts"`
}

// Problem is something that is wrong, on the object to look at.
type Problem struct {
	Object  string `json:"object"`
	Message string `json:"message"`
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
	Name      string              `json:"name"`
	Node      string              `json:"node"`
	Volume    string              `json:"volume"`
	Engine    v1alpha1.Engine     `json:"engine"`
	Phase     v1alpha1.MountPhase `json:"phase"`
	MountPod  string              `json:"mountPod,omitempty"`
	Repairs   int32               `json:"repairs"`
	Workloads []string            `json:"workloads"`
	Problem   string              `json:"problem,omitempty"`
}

// Summarize makes the report. With a namespace, it lists only the mounts that pods in it use.
func Summarize(s *Snapshot, namespace string) *Overview {
	r := &Overview{Problems: []Problem{}, Warnings: []Problem{}, Units: []Unit{}, Nodes: []Node{}, Mounts: []Mount{}}
	if s.Cluster == nil {
		r.problem(clusterObject, "it does not exist, so no S3 volume can be mounted; install the operator and create it")
		return r
	}
	r.addUnits(s)
	r.addNodes(s)
	r.addMounts(s, namespace)
	r.addVolumes(s.Volumes, namespace)
	r.Healthy = len(r.Problems) == 0
	return r
}

const clusterObject = "mountpointcluster/" + v1alpha1.ClusterName

func (r *Overview) problem(object, message string) {
	if message != "" {
		r.Problems = append(r.Problems, Problem{Object: object, Message: message})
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
		r.problem("deployment/"+names.Operator, "no operator pod is ready, so the units' state may be out of date; check its pods")
	case cluster.Status.ObservedGeneration != cluster.Generation:
		r.problem(clusterObject, "the operator has not applied the latest spec yet")
	}
	if cluster.DeletionTimestamp != nil {
		r.problem(clusterObject, "it is being deleted")
	}
	for _, condition := range cluster.Status.Conditions {
		name, isUnit := strings.CutSuffix(condition.Type, v1alpha1.ConditionReady)
		switch {
		case name == "" || name == v1alpha1.ConditionReconciling || name == v1alpha1.ConditionStalled:
			continue // these sum up the others
		case !isUnit:
			r.Warnings = append(r.Warnings, Problem{Object: condition.Type, Message: condition.Message})
			continue
		}
		unit := Unit{Name: name, Ready: condition.Status == metav1.ConditionTrue, Reason: condition.Reason, Message: condition.Message}
		r.Units = append(r.Units, unit)
		if !unit.Ready {
			r.problem("unit/"+unit.Name, cmp.Or(unit.Message, unit.Reason))
		}
	}
	wrongFirst(r.Units, func(unit Unit) bool { return unit.Ready })
}

func (r *Overview) addNodes(s *Snapshot) {
	mounts, spares, csiNodes := map[string]int{}, map[string]bool{}, map[string]*storagev1.CSINode{}
	for _, mount := range s.Mounts {
		mounts[mount.Spec.NodeName]++
	}
	for _, pod := range s.MountPods {
		if pod.Labels[names.LabelSpare] == "true" && mountpod.Ready(&pod) {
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
		entry.Problem = nodeProblem(&node, plugin, mountpod.Registered(csiNodes[node.Name], s.Cluster.Spec.DriverName), entry.Tainted)
		entry.Ready = entry.Problem == ""
		r.Nodes = append(r.Nodes, entry)
		r.problem("node/"+node.Name, entry.Problem)
	}
	wrongFirst(r.Nodes, func(node Node) bool { return node.Ready })
}

func nodeProblem(node *corev1.Node, plugin *corev1.Pod, registered, tainted bool) string {
	switch {
	case !mountpod.NodeReady(node):
		return "the node is not Ready"
	case plugin == nil:
		return "it has no node plugin"
	case !mountpod.Ready(plugin):
		return fmt.Sprintf("its node plugin %s is not ready: %s", plugin.Name, view.Trouble(plugin))
	case !registered:
		return "its node plugin is not registered with the kubelet"
	case tainted:
		return "it is still tainted, though its node plugin is ready; check the controller"
	default:
		return ""
	}
}

func (r *Overview) addMounts(s *Snapshot, namespace string) {
	for _, mount := range s.Mounts {
		entry := Mount{
			Name: mount.Name, Node: mount.Spec.NodeName, Volume: mount.Spec.Source.VolumeName, Engine: mount.Spec.Source.Engine,
			Phase: cmp.Or(mount.Status.Phase, v1alpha1.MountPending), Repairs: mount.Status.Repairs,
			Workloads: []string{}, Problem: mountProblem(&mount, s.Time),
		}
		for _, workload := range mount.Spec.Workloads {
			if namespace == "" || workload.Namespace == namespace {
				entry.Workloads = append(entry.Workloads, workload.Namespace+"/"+workload.Name)
			}
		}
		if namespace != "" && len(entry.Workloads) == 0 {
			continue
		}
		slices.Sort(entry.Workloads)
		if pod := mount.Spec.MountPod; pod != nil {
			entry.MountPod = pod.Name
		}
		r.Mounts = append(r.Mounts, entry)
		if entry.Problem != "" {
			r.problem("s3mount/"+mount.Name, fmt.Sprintf("for %s: %s", abridge(entry.Workloads), entry.Problem))
		}
	}
	slices.SortFunc(r.Mounts, func(a, b Mount) int {
		return slices.Compare([]string{a.Node, a.Volume, a.Name}, []string{b.Node, b.Volume, b.Name})
	})
	wrongFirst(r.Mounts, func(mount Mount) bool { return mount.Problem == "" })
}

// pendingLimit is how long a mount may be Pending without a reason. Some causes, such as a missing
// Secret, are known only to the kubelet.
const pendingLimit = 2 * time.Minute

func mountProblem(mount *v1alpha1.S3Mount, now time.Time) string {
	switch status := mount.Status; {
	case mount.Spec.Problem != "":
		return mount.Spec.Problem
	case status.Phase == v1alpha1.MountFailed || status.Phase == v1alpha1.MountUnresponsive || status.Phase == v1alpha1.MountRepairing:
		return cmp.Or(status.Message, "the mount is "+string(status.Phase))
	case status.Reason != "":
		return cmp.Or(status.Message, status.Reason)
	case cmp.Or(status.Phase, v1alpha1.MountPending) == v1alpha1.MountPending && now.Sub(mount.CreationTimestamp.Time) > pendingLimit:
		return `the mount is still Pending; "explain" on the pod says why`
	default:
		return ""
	}
}

func (r *Overview) addVolumes(volumes []corev1.PersistentVolume, namespace string) {
	for _, pv := range volumes {
		if namespace == "" || pv.Spec.ClaimRef != nil && pv.Spec.ClaimRef.Namespace == namespace {
			r.problem("persistentvolume/"+pv.Name, pv.Annotations[class.AnnotationReclaimBlocked])
		}
	}
}
