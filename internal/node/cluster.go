package node

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/credentials"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/lifecycle"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store/access"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// cluster is the lifecycle.Cluster of one mount.
type cluster struct {
	plugin *Plugin
	ctx    context.Context //nolint:containedctx // It is the mount's lifetime.
	name   string
	status *statusWriter
}

func (c *cluster) Observe() lifecycle.Observation {
	p := c.plugin
	seen := lifecycle.Observation{
		Synced: p.api.synced.Load(), MountNamespace: p.MountNamespace, PodsDir: p.dirs.pods, CanMoveBeneath: p.host.Kernel.CanMoveBeneath,
	}
	if seen.Synced {
		// The end of the mount's context must not read as the end of its S3Mount.
		seen.Object, seen.Cluster = p.api.mount(context.WithoutCancel(c.ctx), c.name), p.api.cluster()
	}
	return seen
}

func (c *cluster) Report(object *v1alpha1.S3Mount, status v1alpha1.S3MountStatus) {
	c.status.write(object, status)
}

func (c *cluster) Credentials(source v1alpha1.MountSource, request credentials.Request) (protocol.Credentials, error) {
	return c.plugin.credentials.Resolve(source, request)
}

func (c *cluster) Lease(source v1alpha1.MountSource, identity protocol.Credentials) (protocol.Credentials, error) {
	v, err := volume.Parse(source)
	if err != nil {
		return protocol.Credentials{}, err
	}
	return access.Lease(c.ctx, v, identity)
}

func (c *cluster) Tell(news lifecycle.News) {
	w, kind := news.Workload, corev1.EventTypeWarning
	if news.Reason == names.ReasonMountMoved || news.Reason == names.ReasonPreloaded {
		kind = corev1.EventTypeNormal
	}
	pod := &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: w.Namespace, Name: w.Name, UID: w.UID}
	c.plugin.events.AnnotatedEventf(pod, news.Problem.Annotations(news.Volume), kind, news.Reason, "%s", news.Problem.Error())
}

func (c *cluster) Count(counter lifecycle.Counter) { c.plugin.metrics.counters[counter].Inc() }

// Fate reads the pod's status, which lags by a second or so.
func (c *cluster) Fate(name string, since time.Time) protocol.Exit {
	fate := protocol.Exit{Cause: fmt.Sprintf("the container of mount pod %s ended", name)}
	_ = wait.PollUntilContextTimeout(c.ctx, 250*time.Millisecond, 10*time.Second, true, func(ctx context.Context) (bool, error) {
		var pod corev1.Pod
		err := c.plugin.api.client.Get(ctx, client.ObjectKey{Namespace: c.plugin.MountNamespace, Name: name}, &pod)
		if apierrors.IsNotFound(err) {
			fate.Cause = fmt.Sprintf("mount pod %s was deleted", name)
			return true, nil
		}
		exit, known := fateOf(&pod, since)
		if known {
			fate = exit
		}
		return known, nil
	})
	return fate
}

func fateOf(pod *corev1.Pod, since time.Time) (protocol.Exit, bool) {
	if pod.Status.Reason == "Evicted" {
		return protocol.Exit{Cause: fmt.Sprintf("mount pod %s was evicted: %s", pod.Name, pod.Status.Message)}, true
	}
	for _, container := range pod.Status.ContainerStatuses {
		for _, end := range []*corev1.ContainerStateTerminated{container.State.Terminated, container.LastTerminationState.Terminated} {
			if end != nil && !end.FinishedAt.Time.Before(since.Truncate(time.Second)) {
				return protocol.Exit{
					Cause:       fmt.Sprintf("the container of mount pod %s ended with exit code %d (%s)", pod.Name, end.ExitCode, end.Reason),
					OutOfMemory: end.Reason == protocol.OOMKilled,
				}, true
			}
		}
	}
	return protocol.Exit{}, false
}
