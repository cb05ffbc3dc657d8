package cluster

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/controllers/nodeprotection"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// nodeProtection reports on the taints that the controller sets. It removes them itself, so that
// none is stranded while the controller is down.
type nodeProtection struct{}

func (nodeProtection) getName() string { return "nodeProtection" }

func (nodeProtection) ensureCreated(ctx context.Context, p *pass) (outcome, error) {
	if enabled := p.cluster.Spec.NodeProtection.Enabled; enabled != nil && !*enabled {
		p.memory.downSince = nil
		return done("Node protection is off."), p.removeTaints(ctx, "node protection is off")
	}
	decision, err := p.planTaints(ctx)
	if err != nil {
		return outcome{}, err
	}
	p.memory.downSince = decision.DownSince
	p.recheckIn(decision.Recheck)
	if len(decision.HeldBack) > 0 {
		p.warn(v1alpha1.ConditionTaintsHeldBack, problem.New("LimitReached",
			"the plugin is down on %s, but at most %d of %d nodes may be tainted (spec.nodeProtection.maxTainted), and never the last that takes ordinary pods, so new pods can still land there",
			some(decision.HeldBack), decision.Limit, decision.Protected))
	}
	nodes, err := p.nodes(ctx)
	return done("%s", describeTaints(nodes, decision)), err
}

// describeTaints says what is on the nodes, and where the controller has not acted on the decision.
func describeTaints(nodes []corev1.Node, decision nodeprotection.Decision) string {
	var tainted, toTaint, toUntaint []string
	for i := range nodes {
		if nodeprotection.HasTaint(&nodes[i], names.TaintNotReady) {
			tainted = append(tainted, nodes[i].Name)
		}
	}
	for _, outage := range decision.Taint {
		toTaint = append(toTaint, outage.Node)
	}
	for _, relief := range decision.Untaint {
		toUntaint = append(toUntaint, relief.Node)
	}
	message := "No node is tainted."
	if len(tainted) > 0 {
		message = fmt.Sprintf("The taint keeps new pods off %s.", some(tainted))
	}
	if len(toTaint) > 0 {
		message += fmt.Sprintf(" The controller has yet to taint %s, where the plugin is down.", some(toTaint))
	}
	if len(toUntaint) > 0 {
		message += fmt.Sprintf(" The controller has yet to take it off %s.", some(toUntaint))
	}
	return message
}

func (nodeProtection) ensureDeleted(ctx context.Context, p *pass) (outcome, error) {
	p.memory.downSince = nil
	return deleted(), p.removeTaints(ctx, "the driver is being removed")
}

// planTaints comes to the decision that the controller acts on.
func (p *pass) planTaints(ctx context.Context) (nodeprotection.Decision, error) {
	snapshot := nodeprotection.Snapshot{Cluster: p.cluster, Plugin: &nodeObject(p.Config, &p.cluster.Spec).Spec.Template.Spec}
	var err error
	if snapshot.Nodes, err = p.nodes(ctx); err != nil {
		return nodeprotection.Decision{}, err
	}
	if snapshot.PluginPods, err = p.operandPods(ctx, names.ComponentNode); err != nil {
		return nodeprotection.Decision{}, err
	}
	csiNodes := &storagev1.CSINodeList{}
	if err := p.client.List(ctx, csiNodes, client.UnsafeDisableDeepCopy); err != nil {
		return nodeprotection.Decision{}, fmt.Errorf("listing CSINodes: %w", err)
	}
	snapshot.CSINodes = csiNodes.Items

	downSince := p.memory.downSince
	if downSince == nil && meta.IsStatusConditionTrue(p.cluster.Status.Conditions, v1alpha1.ConditionTaintsHeldBack) {
		// The operator has restarted during an outage, whose grace periods are long over.
		downSince = map[string]time.Time{}
		for i := range snapshot.Nodes {
			downSince[snapshot.Nodes[i].Name] = time.Unix(0, 0)
		}
	}
	return nodeprotection.Plan(snapshot, downSince, p.now), nil
}

func (p *pass) removeTaints(ctx context.Context, why string) error {
	nodes, err := p.nodes(ctx)
	if err != nil {
		return err
	}
	tainter := nodeprotection.Tainter{Writer: p.client, Live: p.live}
	for i := range nodes {
		node := &nodes[i]
		if !nodeprotection.HasTaint(node, names.TaintNotReady) {
			continue
		}
		if changed, err := tainter.Remove(ctx, node.Name, names.TaintNotReady); err != nil {
			return err
		} else if changed {
			p.events.Eventf(node, nil, corev1.EventTypeNormal, nodeprotection.ReasonUntainted, "Untaint", "Removed the taint %s: %s.", names.TaintNotReady, why)
		}
	}
	return nil
}
