package handover

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// placeTimeout bounds the wait for one place, whose path may lead through a hung file system.
	placeTimeout = 10 * time.Second
	concurrency  = 8
)

// Plan says which connection should be everywhere.
type Plan struct {
	// Current replaces the earlier connections of its family. It is mounted at Dir, and answers.
	Current Source
	Dir     string
	// Live lists the earlier connections whose engines still serve.
	Live []Source

	Memory   Memory
	Declared Declared
	// DirOf returns where the current connection of a family is mounted.
	DirOf func(family string) (string, bool)
}

// Outcome is what became of one place where an earlier connection was mounted, or where the
// current one had lost a nested mount or a subPath.
type Outcome struct {
	Old Source
	// SubPath is true if the place has the current connection, but its directory or file had vanished.
	SubPath bool
	// Pod and Container are empty for a place on the node.
	Pod       types.UID
	Container string
	Path      string
	// Err says why the place is not repaired.
	Err error
}

type sweep struct {
	Plan
	host     *Host
	snapshot *Snapshot
	// staged takes the replacements, if they are not to be put in place yet.
	staged *Staged
}

// Sweep replaces the earlier connections that snapshot shows. Containers start meanwhile, so
// callers sweep again until a new snapshot gives no outcome.
func (h *Host) Sweep(snapshot *Snapshot, plan Plan) []Outcome {
	return (&sweep{Plan: plan, host: h, snapshot: snapshot}).run()
}

func (s *sweep) run() []Outcome {
	snapshot, plan := s.snapshot, s.Plan
	var (
		outcomes []Outcome
		lock     sync.Mutex
		group    errgroup.Group
	)
	try := func(ns *namespace, place *Mount) {
		outcome := s.try(ns, place)
		lock.Lock()
		defer lock.Unlock()
		outcomes = append(outcomes, outcome)
	}

	// Containers go first: with HostToContainer, a layer stacked on the node would cover their nested mounts.
	group.SetLimit(concurrency)
	for _, ns := range snapshot.others {
		places := ns.places(func(source Source) bool { return source.Family == plan.Current.Family })
		for _, place := range outermost(slices.DeleteFunc(slices.Clone(places), func(m *Mount) bool { return !s.stale(m) })) {
			group.Go(func() error { try(ns, place); return nil })
		}
		for _, place := range places {
			if source, _ := place.Connection(); source == plan.Current && !place.deleted && s.needsMending(ns, place) {
				group.Go(func() error { try(ns, place); return nil })
			}
		}
	}
	_ = group.Wait()

	var onNode []*Mount
	for _, m := range snapshot.own {
		if s.stale(m) && isKubeletMount(m) && m.visible() {
			onNode = append(onNode, m)
		}
	}
	// Targets go before subPath binds, which are their peers: a layer stacked on one shows in the target.
	onNode = outermost(onNode)
	slices.SortStableFunc(onNode, func(a, b *Mount) int { return len(a.Root) - len(b.Root) })
	for _, place := range onNode {
		try(nil, place)
	}
	if snapshot.unread != nil {
		// A live connection may still be mounted there, and must not be ended.
		for _, live := range plan.Live {
			outcomes = append(outcomes, Outcome{Old: live, Err: snapshot.unread})
		}
	}
	return outcomes
}

// stale reports whether m shows an earlier connection, or a subPath that has vanished from the current one.
func (s *sweep) stale(m *Mount) bool {
	source, _ := m.Connection()
	return s.Current.Replaces(source) || source == s.Current && m.deleted
}

// try repairs one place in a container's namespace, or in our own if ns is nil.
func (s *sweep) try(ns *namespace, place *Mount) Outcome {
	outcome := Outcome{Path: place.Mountpoint, Err: errors.New("a file system on its path does not answer")}
	outcome.Old, _ = place.Connection()
	outcome.SubPath = outcome.Old == s.Current && place.deleted
	if ns != nil {
		outcome.Pod, outcome.Container = ns.pod, ns.container
	}
	type attempt struct {
		current Source
		mountID int
	}
	key := attempt{s.Current, place.ID}
	if _, running := s.host.busy.LoadOrStore(key, true); running {
		return outcome
	}
	done, repair := make(chan error, 1), s.replace
	if !s.stale(place) {
		repair = s.mend
	}
	go func() {
		err := repair(ns, place)
		s.host.busy.Delete(key)
		done <- err
	}()
	select {
	case outcome.Err = <-done:
	case <-time.After(placeTimeout):
	}
	return outcome
}

// places returns where the namespace shows a matching connection. Copies of the node's own mounts
// are left to propagation.
func (ns *namespace) places(match func(Source) bool) []*Mount {
	var places []*Mount
	for _, m := range ns.table {
		if source, ours := m.Connection(); ours && match(source) && !isKubeletMount(m) && !isPluginMount(m) && m.visible() {
			places = append(places, m)
		}
	}
	return places
}

// outermost drops places inside other places, which are restored as those places' nested mounts.
func outermost(places []*Mount) []*Mount {
	return slices.DeleteFunc(slices.Clone(places), func(m *Mount) bool {
		return slices.ContainsFunc(places, m.hasAncestor)
	})
}

// isKubeletMount reports whether m is a pod's volume or subPath, under the kubelet's directory.
func isKubeletMount(m *Mount) bool {
	return strings.Contains(m.Mountpoint, "/volumes/kubernetes.io~") || strings.Contains(m.Mountpoint, "/volume-subpaths/")
}

// isPluginMount reports whether m is in the plugin's directory, where mounts are named after their family.
func isPluginMount(m *Mount) bool {
	source, _ := m.Connection()
	return strings.Contains(m.Mountpoint, "/"+source.Family)
}
