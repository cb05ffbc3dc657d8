// Package gather writes a support archive: the driver's objects, events and logs, without secrets.
package gather

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/status"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/term"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/version"
)

const (
	parallelLogs = 8
	// logTimeout keeps a node that is down from holding up the rest.
	logTimeout = 30 * time.Second
)

// Options say what goes into an archive.
type Options struct {
	// Root is the directory in the archive that holds all else.
	Root string
	Now  time.Time
	// LogLines is how many of its last lines each log keeps. With 0 no log is read.
	LogLines int64
	// Node limits logs to those of one node, the operator and the controller.
	Node string
}

// Result describes an archive.
type Result struct {
	Files int
	// Omissions say what could not be read. The archive lists them too.
	Omissions []string
}

type gatherer struct {
	view    *view.View
	options Options
	archive *archive
	// subjects are the objects in the archive, whose events it also holds.
	subjects map[types.UID]bool
	// workloads are those of them that are users' pods.
	workloads map[types.UID]bool

	mu        sync.Mutex
	omissions []string
}

// Write writes an archive to out. What cannot be read is left out and listed, so that a broken
// cluster still gives an archive.
func Write(ctx context.Context, v *view.View, out io.Writer, options Options) (Result, error) {
	cluster := v.Cluster(ctx)
	if cluster.Err != nil {
		return Result{}, fmt.Errorf("reading the MountpointCluster: %w", cluster.Err)
	}
	g := &gatherer{
		view: v, options: options, archive: newArchive(out, options.Root, options.Now),
		subjects: map[types.UID]bool{}, workloads: map[types.UID]bool{},
	}
	g.archive.add("version.txt", fmt.Appendf(nil, "%s %s %s\n", names.Binary, version.Version, version.Commit()))
	g.addStatus(ctx)
	driverName := names.DefaultDriver
	if cluster.Value != nil {
		driverName = cmp.Or(cluster.Value.Spec.DriverName, driverName)
		g.add(cluster.Value)
	}
	pods := g.addDriver(ctx)
	g.addNodes(ctx)
	g.addWorkloads(ctx, driverName, g.addStorage(ctx, driverName))
	g.addEvents(ctx)
	g.addLogs(ctx, pods)
	if len(g.omissions) > 0 {
		g.archive.add("omissions.txt", []byte(strings.Join(g.omissions, "\n")+"\n"))
	}
	return Result{Files: g.archive.files, Omissions: g.omissions}, cmp.Or(ctx.Err(), g.archive.close())
}

// failed notes an error, and reports whether there was one.
func (g *gatherer) failed(what string, err error) bool {
	if err == nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.omissions = append(g.omissions, what+": "+err.Error())
	return true
}

// add writes a redacted copy of an object to KIND/NAMESPACE/NAME.yaml.
func (g *gatherer) add(original client.Object) {
	object, _ := original.DeepCopyObject().(client.Object)
	kind, err := apiutil.GVKForObject(object, g.view.Scheme)
	if g.failed(object.GetName(), err) {
		return
	}
	object.GetObjectKind().SetGroupVersionKind(kind)
	redactObject(object)
	text, err := yaml.Marshal(object)
	if !g.failed(object.GetName(), err) {
		g.subjects[object.GetUID()] = true
		g.archive.add(path.Join(strings.ToLower(kind.Kind), object.GetNamespace(), object.GetName()+".yaml"), text)
	}
}

func (g *gatherer) addStatus(ctx context.Context) {
	snapshot, err := status.Collect(ctx, g.view)
	if !g.failed("status", err) {
		var page term.Page
		status.Summarize(snapshot, "").Print(&page)
		g.archive.add("status.txt", []byte(page.String()))
	}
}

func (g *gatherer) addLogs(ctx context.Context, pods []corev1.Pod) {
	if g.options.LogLines == 0 {
		return
	}
	var group errgroup.Group
	group.SetLimit(parallelLogs)
	for _, pod := range pods {
		component := names.Component(pod.Labels[names.LabelComponent])
		perNode := component == names.ComponentNode || component == names.ComponentMounter
		if perNode && g.options.Node != "" && pod.Spec.NodeName != g.options.Node {
			continue
		}
		for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
			group.Go(func() error {
				if container.State.Waiting == nil {
					g.addLog(ctx, &pod, container.Name, false)
				}
				if container.LastTerminationState.Terminated != nil {
					g.addLog(ctx, &pod, container.Name, true)
				}
				return nil
			})
		}
	}
	_ = group.Wait() // failures are omissions
}

func (g *gatherer) addLog(ctx context.Context, pod *corev1.Pod, container string, previous bool) {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	name := path.Join("logs", pod.Namespace, pod.Name, container)
	if previous {
		name += ".previous"
	}
	var log bytes.Buffer
	options := &corev1.PodLogOptions{Container: container, Previous: previous, Timestamps: true, TailLines: &g.options.LogLines}
	if !g.failed(name, g.view.CopyLog(ctx, &log, pod.Namespace, pod.Name, options)) {
		g.archive.add(name+".log", log.Bytes())
	}
}
