package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// nodeDaemonSet runs the node plugin.
type nodeDaemonSet struct{}

func (nodeDaemonSet) getName() string { return "nodeDaemonSet" }

func (nodeDaemonSet) ensureCreated(ctx context.Context, p *pass) (outcome, error) {
	daemonSet := nodeObject(p.Config, &p.cluster.Spec)
	template := &daemonSet.Spec.Template
	if !template.Spec.HostPID {
		p.warn(v1alpha1.ConditionHostPIDDisabled, problem.New("HostPIDDisabled", "spec.node.hostPID is false, so a writer that starts a child process ends its upload early").
			WithFix(problem.Admin, "set it to true unless mounts fail with it"))
	}
	if err := errors.Join(p.checkNodeSelector(ctx, daemonSet), p.addHomeRegion(ctx, &template.Spec.Containers[0])); err != nil {
		return outcome{}, err
	}
	account, err := p.applyOperand(ctx, p.nodeSupport(), daemonSet, template)
	if err != nil {
		return outcome{}, err
	}
	p.checkIdentity(template, account)
	if result, err := p.checkS3References(ctx); err != nil || result.state != stateDone {
		return result, err
	}
	return p.nodeRollout(ctx, daemonSet)
}

func (nodeDaemonSet) ensureDeleted(ctx context.Context, p *pass) (outcome, error) {
	support := p.nodeSupport()
	slices.Reverse(support)
	return p.inOrder(ctx,
		awaitCleanNodes,
		removing(&appsv1.DaemonSet{ObjectMeta: objectMeta(names.ComponentNode, p.Namespace, names.Node)}),
		removingPods(p.Namespace, names.ComponentNode),
		removing(support...))
}

// nodeSupport returns what must be there before the plugin's pods, and until they are gone.
func (p *pass) nodeSupport() []client.Object {
	return append(ownNodePolicy(p.Namespace), p.access(names.ComponentNode, names.Node, &p.cluster.Spec.Node.PodSettings)...)
}

// addHomeRegion tells the plugin the cluster's AWS region, which pods cannot always get from instance
// metadata. It is that of the oldest node, so that nodes which come and go do not roll the plugin.
func (p *pass) addHomeRegion(ctx context.Context, plugin *corev1.Container) error {
	nodes, err := p.nodes(ctx)
	nodes = slices.DeleteFunc(nodes, func(node corev1.Node) bool { return mountpod.AWSRegion(&node) == "" })
	if len(nodes) == 0 || slices.ContainsFunc(plugin.Env, func(variable corev1.EnvVar) bool { return variable.Name == names.EnvHomeRegion }) {
		return err
	}
	oldest := slices.MinFunc(nodes, func(a, b corev1.Node) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	plugin.Env = append(plugin.Env, corev1.EnvVar{Name: names.EnvHomeRegion, Value: mountpod.AWSRegion(&oldest)})
	return nil
}

// checkS3References finds what the plugin's optional volumes would leave empty.
func (p *pass) checkS3References(ctx context.Context) (outcome, error) {
	s3 := &p.cluster.Spec.S3
	if s3.CredentialsSecret != "" {
		err := p.client.Get(ctx, client.ObjectKey{Namespace: p.Namespace, Name: s3.CredentialsSecret}, &corev1.Secret{})
		if apierrors.IsNotFound(err) {
			return stalled("SecretMissing", "Secret %s/%s, named in spec.s3.credentialsSecret, does not exist. Mounts that need the driver's keys fail until you create it.",
				p.Namespace, s3.CredentialsSecret), nil
		} else if err != nil {
			return outcome{}, fmt.Errorf("looking for the credentials Secret: %w", err)
		}
	}
	if bundle := s3.CABundle; bundle != nil {
		configMap := &corev1.ConfigMap{}
		if err := p.live.Get(ctx, client.ObjectKey{Namespace: p.Namespace, Name: bundle.Name}, configMap); client.IgnoreNotFound(err) != nil {
			return outcome{}, fmt.Errorf("reading the CA bundle: %w", err)
		}
		if configMap.Data[bundle.Key] == "" && len(configMap.BinaryData[bundle.Key]) == 0 {
			return stalled("CABundleMissing", "ConfigMap %s/%s, named in spec.s3.caBundle, does not exist or has no key %q. Create it, or correct the spec.",
				p.Namespace, bundle.Name, bundle.Key), nil
		}
	}
	return outcome{}, nil
}

// nodeRollout is done when the plugin is ready and up to date on every node that is itself ready.
func (p *pass) nodeRollout(ctx context.Context, daemonSet *appsv1.DaemonSet) (outcome, error) {
	status := daemonSet.Status
	if status.ObservedGeneration >= daemonSet.Generation && status.DesiredNumberScheduled == 0 {
		return waiting("NoNodes", "No node matches spec.node's nodeSelector, affinity and tolerations."), nil
	}
	pods, err := p.operandPods(ctx, names.ComponentNode)
	if err != nil {
		return outcome{}, err
	}
	ready, err := p.readyNodes(ctx)
	if err != nil {
		return outcome{}, err
	}
	excused := countFunc(pods, func(pod *corev1.Pod) bool {
		return pod.Spec.NodeName != "" && !ready.Has(pod.Spec.NodeName) && !mountpod.Ready(pod)
	})
	wanted := max(status.DesiredNumberScheduled-excused, 1)
	if status.ObservedGeneration >= daemonSet.Generation && status.NumberReady >= wanted && status.UpdatedNumberScheduled >= wanted {
		return done("The plugin is ready on %d of %d nodes.", status.NumberReady, status.DesiredNumberScheduled), nil
	}
	return p.explainRollout(ctx, daemonSet, pods)
}

func (p *pass) explainRollout(ctx context.Context, daemonSet *appsv1.DaemonSet, pods []corev1.Pod) (outcome, error) {
	status := daemonSet.Status
	if int32(len(pods)) < status.DesiredNumberScheduled || len(pods) == 0 {
		var lastAdmitted time.Time // A refusal before this is over.
		for i := range pods {
			if created := pods[i].CreationTimestamp; created.After(lastAdmitted) {
				lastAdmitted = created.Time
			}
		}
		if message, err := p.latestEvent(ctx, daemonSet, "FailedCreate", lastAdmitted); err != nil || message != "" {
			return p.refused(message), err
		}
	}
	result := diagnose(pods, waiting(reasonProgressing, "The plugin is ready on %d of %d nodes, and up to date on %d.",
		status.NumberReady, status.DesiredNumberScheduled, status.UpdatedNumberScheduled))
	pending := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodPending })
	if result.reason == reasonProgressing && pending >= 0 {
		// The likely cause is a kubeletDir that the node does not have, or a missing /dev/fuse.
		if message, err := p.latestEvent(ctx, &pods[pending], "FailedMount", time.Time{}); err != nil || message != "" {
			return waiting("VolumeFailed", "%s Pod %s: %s", result.message, pods[pending].Name, message), err
		}
	}
	return result, nil
}

// awaitCleanNodes waits for each plugin to leave its CSINode, which it does last, once its mounts
// and its directory are gone.
func awaitCleanNodes(ctx context.Context, p *pass) (outcome, error) {
	// A plugin lets go of a mount that is in use only once its mount pod has been killed.
	if p.waitedOut(2 * forceGrace) {
		return deleted(), nil
	}
	pods, err := p.operandPods(ctx, names.ComponentNode)
	if err != nil {
		return outcome{}, err
	}
	ready, err := p.readyNodes(ctx)
	if err != nil {
		return outcome{}, err
	}
	var unclean []string
	for i := range pods {
		node := &storagev1.CSINode{}
		if name := pods[i].Spec.NodeName; !ready.Has(name) {
			continue
		} else if err := p.client.Get(ctx, client.ObjectKey{Name: name}, node); client.IgnoreNotFound(err) != nil {
			return outcome{}, fmt.Errorf("reading CSINode %s: %w", name, err)
		}
		if mountpod.Registered(node, p.cluster.Spec.DriverName) {
			unclean = append(unclean, node.Name)
		}
	}
	if len(unclean) > 0 {
		return diagnose(pods, waiting(reasonDeleting, "Waiting for the plugin to clean up on %s. %s", some(unclean), forceHint)), nil
	}
	return deleted(), nil
}
