// Package cluster reconciles the MountpointCluster. It walks one list of units: forwards to create
// the driver, and backwards to remove it.
package cluster

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// resourceManager is a unit: a part of the driver, with the objects that make it up.
type resourceManager interface {
	getName() string
	// ensureCreated applies the unit's objects and says whether they work. It never waits for another unit.
	ensureCreated(ctx context.Context, p *pass) (outcome, error)
	// ensureDeleted is done only when the unit's objects are really gone.
	ensureDeleted(ctx context.Context, p *pass) (outcome, error)
}

func units() []resourceManager {
	return []resourceManager{
		csiDriver{},
		controllerDeployment{},
		nodeDaemonSet{},
		mountPodReconciler{},
		certInit{},
		nodeProtection{},
		storageClasses{},
		monitoring{},
		usageGuard{},
	}
}

// Config is what the operator knows of its own installation.
type Config struct {
	// Namespace holds the operator, the controller and the node plugin.
	Namespace string
	// Image is the operands' default image.
	Image string
	// OpenShift is true where the API has security context constraints.
	OpenShift bool
	// RoleARN is the driver's IAM role on an OpenShift cluster that uses STS.
	RoleARN string
	// TokensInSecrets is true where a CSIDriver can have serviceAccountTokenInSecrets.
	TokensInSecrets bool
	// Proxy holds the proxy variables that the operands inherit.
	Proxy []corev1.EnvVar
}

// forceGrace is how long a forced teardown waits for mounts to end, and then for the nodes to clean up.
const forceGrace = 30 * time.Second

// memory is what one pass leaves for the next. Losing it costs at most a delay.
type memory struct {
	lastStatusWrite time.Time
	// downSince is when each node's plugin was first seen to be down.
	downSince map[string]time.Time
}

// pass is one walk over the units.
type pass struct {
	Config
	// client reads from the cache, which holds what CacheOptions describes; live reads from the API server.
	client  client.Client
	live    client.Reader
	cluster *v1alpha1.MountpointCluster
	events  events.EventRecorder
	memory  *memory
	now     time.Time

	// unit is the name of the unit at work, with which apply labels objects.
	unit string
	// foreignDriver is set when the CSIDriver named in the spec is someone else's.
	foreignDriver bool
	// recheck is the longest time until the next pass, or zero if only a change needs one.
	recheck time.Duration
	// conditions are the warnings raised so far.
	conditions []metav1.Condition
	// certificateExpiry is when the certificate that the webhook serves ends, if there is one.
	certificateExpiry time.Time
}

// recheckIn asks for another pass, for a change that no watch would report.
func (p *pass) recheckIn(delay time.Duration) {
	if delay > 0 && (p.recheck == 0 || delay < p.recheck) {
		p.recheck = delay
	}
}

// warn raises one of the conditions that do not affect Ready, for as long as each pass repeats it.
func (p *pass) warn(conditionType string, trouble problem.Problem) {
	p.conditions = append(p.conditions, metav1.Condition{Type: conditionType, Status: metav1.ConditionTrue, Reason: trouble.Reason, Message: trouble.Error()})
}

func (p *pass) forced() bool {
	return names.TeardownForced(p.cluster.Annotations)
}

// impatient reports whether a teardown has stopped waiting for mounts, pods and other objects to go.
func (p *pass) impatient() bool { return p.waitedOut(forceGrace) }

func (p *pass) waitedOut(grace time.Duration) bool {
	started := p.cluster.Status.TeardownStarted
	return p.foreignDriver || p.forced() && started != nil && p.now.After(started.Add(grace))
}

type state int

const (
	stateDone state = iota
	// stateWaiting ends without help.
	stateWaiting
	// stateStalled ends only when a person acts.
	stateStalled
)

// outcome is a unit's report, which becomes its condition.
type outcome struct {
	state           state
	reason, message string
}

func done(format string, args ...any) outcome {
	return outcome{stateDone, "Ready", fmt.Sprintf(format, args...)}
}

func deleted() outcome {
	return outcome{stateDone, reasonDeleted, "Nothing of this unit is left."}
}

func waiting(reason, format string, args ...any) outcome {
	return outcome{stateWaiting, reason, fmt.Sprintf(format, args...)}
}

func stalled(reason, format string, args ...any) outcome {
	return outcome{stateStalled, reason, fmt.Sprintf(format, args...)}
}

// step is one stage of a unit's deletion.
type step func(ctx context.Context, p *pass) (outcome, error)

// inOrder runs steps, and stops at the first that is not done.
func (p *pass) inOrder(ctx context.Context, steps ...step) (outcome, error) {
	for _, step := range steps {
		if result, err := step(ctx, p); err != nil || result.state != stateDone {
			return result, err
		}
	}
	return deleted(), nil
}
