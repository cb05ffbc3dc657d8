// Package nodeprotection keeps new pods off nodes whose plugin is down, and lifts the start-up taint
// from nodes that can serve.
package nodeprotection

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// The schema's defaults, for a spec that has not been through the API server.
const (
	defaultGracePeriod = 30 * time.Second
	defaultMaxTainted  = "30%"
)

const causeWell = "the node plugin is ready and registered"

// Snapshot is what Plan decides on.
type Snapshot struct {
	Cluster *v1alpha1.MountpointCluster
	// Plugin is the pod spec of the node plugin's DaemonSet, or nil while there is none.
	Plugin *corev1.PodSpec
	// Nodes need their labels, taints, cordon and Ready condition.
	Nodes    []corev1.Node
	CSINodes []storagev1.CSINode
	// PluginPods need their node, deletion time and Ready condition.
	PluginPods []corev1.Pod
}

// Outage is a node that should serve volumes and cannot.
type Outage struct {
	Node  string
	Cause string
	Since time.Time
}

// Decision is what should change, and what the protection's state then is.
type Decision struct {
	// Taint lists the nodes that get the taint, and Untaint those that lose it.
	Taint   []Outage
	Untaint []Relief
	// Started lists the nodes that lose the start-up taint.
	Started []string
	// Tainted names the nodes that have the taint once this is carried out.
	Tainted []string
	// HeldBack names the nodes that are past the grace period, and that stay untainted for the sake of
	// Limit or because they are the last that takes ordinary pods.
	HeldBack []string
	// Protected counts the Ready nodes that should run the plugin, of which at most Limit are tainted.
	Protected, Limit int
	// DownSince is for the next call of Plan.
	DownSince map[string]time.Time
	// Recheck is the time until the next grace period ends, or zero.
	Recheck time.Duration
}

// Relief is a node that should no longer have the taint.
type Relief struct {
	Node  string
	Cause string
}

// Plan decides which nodes are tainted. downSince comes from the last Decision; with nil, as after
// a restart, grace periods begin again and taints that are still due stay.
func Plan(snapshot Snapshot, downSince map[string]time.Time, now time.Time) Decision {
	decision := Decision{DownSince: map[string]time.Time{}}
	spec := &snapshot.Cluster.Spec
	health := newHealth(snapshot)
	exemption := newExemption(snapshot, health)
	var tainted, due []Outage
	open := sets.New[string]()
	for i := range snapshot.Nodes {
		node := &snapshot.Nodes[i]
		fault, relief := health.fault(node.Name), exemption(node)
		if fault == "" && HasTaint(node, names.StartupTaint(spec.DriverName)) {
			decision.Started = append(decision.Started, node.Name)
		}
		if relief == "" {
			decision.Protected++
			if takesOrdinaryPods(node) {
				open.Insert(node.Name)
			}
		}
		if relief == "" && fault == "" {
			relief = causeWell
		}
		if relief != "" {
			if HasTaint(node, names.TaintNotReady) {
				decision.Untaint = append(decision.Untaint, Relief{node.Name, relief})
			}
			continue
		}
		outage := Outage{Node: node.Name, Cause: fault, Since: cmp.Or(downSince[node.Name], now)}
		decision.DownSince[node.Name] = outage.Since
		switch left := outage.Since.Add(gracePeriod(spec)).Sub(now); {
		case HasTaint(node, names.TaintNotReady):
			tainted = append(tainted, outage)
		case left <= 0:
			due = append(due, outage)
		case decision.Recheck == 0 || left < decision.Recheck:
			decision.Recheck = left
		}
	}
	decision.Limit = limit(spec.NodeProtection.MaxTainted, decision.Protected)
	decision.ration(tainted, due, open)
	return decision
}

// takesOrdinaryPods reports whether nothing but our taint could keep a pod without tolerations off the node.
func takesOrdinaryPods(node *corev1.Node) bool {
	return !node.Spec.Unschedulable && !slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool {
		return taint.Key != names.TaintNotReady && taint.Effect != corev1.TaintEffectPreferNoSchedule
	})
}

// ration gives the taints that Limit allows to the nodes that have one, then to the longest outages.
// It never taints the last open node, which is one that takes ordinary pods.
func (d *Decision) ration(tainted, due []Outage, open sets.Set[string]) {
	longestFirst := func(a, b Outage) int { return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Node, b.Node)) }
	slices.SortFunc(tainted, longestFirst)
	slices.SortFunc(due, longestFirst)
	for i, outage := range slices.Concat(tainted, due) {
		hasTaint := i < len(tainted)
		var obstacle string
		switch {
		case len(d.Tainted) >= d.Limit:
			obstacle = fmt.Sprintf("at most %d of %d nodes may be tainted", d.Limit, d.Protected)
		case open.Len() == 1 && open.Has(outage.Node):
			obstacle = "it is the last node that takes ordinary pods"
		default:
			open.Delete(outage.Node)
			d.Tainted = append(d.Tainted, outage.Node)
			if !hasTaint {
				d.Taint = append(d.Taint, outage)
			}
			continue
		}
		d.HeldBack = append(d.HeldBack, outage.Node)
		if hasTaint {
			d.Untaint = append(d.Untaint, Relief{outage.Node, obstacle})
		}
	}
}

func gracePeriod(spec *v1alpha1.MountpointClusterSpec) time.Duration {
	if period := spec.NodeProtection.GracePeriod; period != nil {
		return period.Duration
	}
	return defaultGracePeriod
}

func limit(maxTainted *intstr.IntOrString, protected int) int {
	allowed, err := intstr.GetScaledValueFromIntOrPercent(intstr.ValueOrDefault(maxTainted, intstr.FromString(defaultMaxTainted)), protected, true)
	if err != nil {
		return 0 // The schema refuses such a value, and no taint is the safe reading of it.
	}
	return max(0, min(allowed, protected-1))
}

// newExemption returns a function that says why a node is neither tainted nor counted, if so.
func newExemption(snapshot Snapshot, health health) func(*corev1.Node) string {
	always := func(why string) func(*corev1.Node) string { return func(*corev1.Node) string { return why } }
	cluster, plugin := snapshot.Cluster, snapshot.Plugin
	switch {
	case cluster.TearingDown():
		return always("the driver is being removed")
	case !ptr.Deref(cluster.Spec.NodeProtection.Enabled, true):
		return always("node protection is off")
	case plugin == nil:
		return always("the node plugin is not installed")
	}
	affinity := nodeaffinity.NewRequiredNodeAffinity(plugin.NodeSelector, plugin.Affinity)
	tolerations := slices.Concat(plugin.Tolerations, mountpod.DaemonTolerations(cluster.Spec.DriverName))
	repels := func(taint *corev1.Taint) bool { return taint.Effect != corev1.TaintEffectPreferNoSchedule }
	limited := meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.ConditionNamespaceLimitsNodes)
	return func(node *corev1.Node) string {
		if !mountpod.NodeReady(node) {
			return "the node is not Ready"
		}
		_, repelled := schedulinghelpers.FindMatchingUntoleratedTaint(logr.Discard(), node.Spec.Taints, tolerations, repels, true)
		if matches, err := affinity.Match(node); err != nil || !matches || repelled {
			return "the node is outside the node plugin's placement"
		}
		if _, hasPod := health.podReady[node.Name]; limited && !hasPod {
			return "the node selector of the plugin's namespace may leave the node out"
		}
		// That taint does the same job, and autoscalers know that it will go.
		if HasTaint(node, names.StartupTaint(cluster.Spec.DriverName)) && health.fault(node.Name) != "" {
			return "the node still has the start-up taint"
		}
		return ""
	}
}

// health says of each node whether it can serve. It knows nothing of S3.
type health struct {
	// podReady has an entry for each node with a plugin pod.
	podReady   map[string]bool
	registered map[string]bool
}

func newHealth(snapshot Snapshot) health {
	h := health{podReady: map[string]bool{}, registered: map[string]bool{}}
	for i := range snapshot.PluginPods {
		pod := &snapshot.PluginPods[i]
		h.podReady[pod.Spec.NodeName] = h.podReady[pod.Spec.NodeName] || mountpod.Ready(pod)
	}
	for i := range snapshot.CSINodes {
		csiNode := &snapshot.CSINodes[i]
		h.registered[csiNode.Name] = mountpod.Registered(csiNode, snapshot.Cluster.Spec.DriverName)
	}
	return h
}

func (h health) fault(node string) string {
	switch ready, exists := h.podReady[node]; {
	case !exists:
		return "the node plugin's pod is missing"
	case !ready:
		return "the node plugin's pod is not Ready"
	case !h.registered[node]:
		return "the node plugin is not registered with the kubelet"
	}
	return ""
}
