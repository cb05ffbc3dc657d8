// Package view reads what the commands need from a cluster. It never writes.
package view

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// View is a read-only connection to a cluster.
type View struct {
	client.Reader
	Scheme *runtime.Scheme
	core   corev1client.CoreV1Interface
}

// New connects to a cluster.
func New(config *rest.Config) (*View, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme), snapshotv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	reader, err := client.New(config, client.Options{Scheme: scheme})
	if err != nil {
		return nil, err
	}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &View{Reader: reader, Scheme: scheme, core: core}, nil
}

// Seen is the outcome of a read: the value, or that there is none, or why it cannot be known.
type Seen[T any] struct {
	Value *T
	Err   error
}

// Missing reports whether the value is known not to exist.
func (s Seen[T]) Missing() bool { return s.Value == nil && s.Err == nil }

func seen[T any](value *T, err error) Seen[T] {
	switch {
	case apierrors.IsNotFound(err) || meta.IsNoMatchError(err):
		return Seen[T]{}
	case err != nil:
		return Seen[T]{Err: err}
	default:
		return Seen[T]{Value: value}
	}
}

// Get reads one object.
func Get[T any, P interface {
	*T
	client.Object
}](ctx context.Context, v *View, namespace, name string) Seen[T] {
	object := new(T)
	return seen(object, v.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, P(object)))
}

// Cluster reads the MountpointCluster.
func (v *View) Cluster(ctx context.Context) Seen[v1alpha1.MountpointCluster] {
	return Get[v1alpha1.MountpointCluster](ctx, v, "", v1alpha1.ClusterName)
}

// Mounts lists the S3Mounts.
func (v *View) Mounts(ctx context.Context) ([]v1alpha1.S3Mount, error) {
	var list v1alpha1.S3MountList
	err := v.List(ctx, &list)
	return list.Items, seen(&list, err).Err
}

// Pods lists a component's pods in a namespace, or in all for "".
func (v *View) Pods(ctx context.Context, namespace string, component names.Component, options ...client.ListOption) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := v.List(ctx, &list, append(options, client.InNamespace(namespace), client.MatchingLabels(component.Labels()))...)
	return list.Items, err
}

// Events lists the events about an object, oldest first.
func (v *View) Events(ctx context.Context, namespace string, uid types.UID) ([]corev1.Event, error) {
	return v.EventsWith(ctx, namespace, "involvedObject.uid", string(uid))
}

// EventsWith lists the events that have a value in a field, oldest first.
func (v *View) EventsWith(ctx context.Context, namespace, field, value string) ([]corev1.Event, error) {
	var list corev1.EventList
	err := v.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{field: value})
	slices.SortStableFunc(list.Items, func(a, b corev1.Event) int { return EventTime(&a).Compare(EventTime(&b)) })
	return list.Items, err
}

// EventTime returns when an event was last seen, through whichever API it was written.
func EventTime(event *corev1.Event) time.Time {
	switch {
	case event.Series != nil:
		return event.Series.LastObservedTime.Time
	case !event.LastTimestamp.IsZero():
		return event.LastTimestamp.Time
	case !event.EventTime.IsZero():
		return event.EventTime.Time
	default:
		return event.CreationTimestamp.Time
	}
}

// CopyLog writes a container's log to out.
func (v *View) CopyLog(ctx context.Context, out io.Writer, namespace, pod string, options *corev1.PodLogOptions) error {
	stream, err := v.core.Pods(namespace).GetLogs(pod, options).Stream(ctx)
	if err == nil {
		_, err = io.Copy(out, stream)
		err = errors.Join(err, stream.Close())
	}
	if err != nil {
		return fmt.Errorf("reading the log of pod %s/%s: %w", namespace, pod, err)
	}
	return nil
}
