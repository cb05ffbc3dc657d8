package handover

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// Nested is a mount inside a volume, such as an emptyDir at /data/tmp. Were it dropped, its
// writes would go to the bucket.
type Nested struct {
	// At is where the container mounts the volume, and Path is relative to that.
	At   string `json:"at"`
	Path string `json:"path"`

	// These find the mount's origin on the node.
	Device uint64 `json:"device"`
	FSType string `json:"fsType"`
	Source string `json:"source"`
	Root   string `json:"root"`

	Flags
}

// Memory holds the nested mounts of each container. The first access to a dead mount detaches
// them, and they vanish from the mount table, so they are noted while the engine is well.
type Memory map[string][]Nested

// Declared holds the nested mounts that each workload's pod spec asks for. It is the check on
// Memory, which may have missed a container that had only just started.
type Declared map[types.UID][]v1alpha1.NestedMount

func memoryKey(pod types.UID, container string) string { return string(pod) + "/" + container }

// key outlives a container's restart, after which it has the same mounts again.
func (ns *namespace) key() string {
	if ns.container != "" {
		return memoryKey(ns.pod, ns.container)
	}
	return memoryKey(ns.pod, fmt.Sprintf("#%d", ns.inode))
}

// in returns the paths that must be nested somewhere in ns.
func (d Declared) in(ns *namespace) []string {
	var paths []string
	for _, nested := range d[ns.pod] {
		if ns.container == "" || ns.container == nested.Container {
			paths = append(paths, nested.Path)
		}
	}
	return paths
}

// Equal reports whether both remember the same.
func (memory Memory) Equal(other Memory) bool { return maps.EqualFunc(memory, other, slices.Equal) }

// Knows reports whether every declared mount has been seen.
func (memory Memory) Knows(declared Declared) bool {
	for pod, mounts := range declared {
		for _, m := range mounts {
			if !hasPath(memory[memoryKey(pod, m.Container)], m.Path) {
				return false
			}
		}
	}
	return true
}

// Observe returns the memory brought up to date from a snapshot taken while current was well.
// It forgets the containers of pods that are gone.
func (memory Memory) Observe(snapshot *Snapshot, current Source, declared Declared) Memory {
	next := maps.Clone(memory)
	if next == nil {
		next = Memory{}
	}
	running := map[string]bool{}
	for _, ns := range snapshot.others {
		running[ns.key()] = true
		if ns.starting {
			continue
		}
		for _, place := range ns.places(func(s Source) bool { return s == current }) {
			required, seen := declared.in(ns), nestedIn(place)
			kept := slices.DeleteFunc(slices.Clone(next[ns.key()]), func(n Nested) bool {
				return n.At == place.Mountpoint && (hasPath(seen, n.Path) || !slices.Contains(required, n.Path))
			})
			next[ns.key()] = append(kept, seen...)
		}
	}
	maps.DeleteFunc(next, func(key string, nested []Nested) bool {
		pod, container, _ := strings.Cut(key, "/")
		_, isWorkload := declared[types.UID(pod)]
		mayReturn := isWorkload && !strings.HasPrefix(container, "#")
		return len(nested) == 0 || (!running[key] && !mayReturn)
	})
	return next
}

func nestedIn(place *Mount) []Nested {
	var nested []Nested
	for _, m := range place.inside() {
		path, _ := relative(place.Mountpoint, m.Mountpoint)
		nested = append(nested, Nested{
			At: place.Mountpoint, Path: path,
			Device: m.Device(), FSType: m.FSType, Source: m.Source, Root: m.Root,
			Flags: m.flags(),
		})
	}
	return nested
}

func hasPath(nested []Nested, path string) bool {
	return slices.ContainsFunc(nested, func(n Nested) bool { return n.Path == path })
}

// toRestore returns what must be mounted inside the replacement of place, outermost first. It
// fails if the pod asks for a nested mount that was never seen.
func (memory Memory) toRestore(ns *namespace, place *Mount, declared Declared) ([]Nested, error) {
	remembered := memory[ns.key()]
	known := slices.Clone(remembered)
	own, _ := place.Connection()
	for _, other := range ns.places(func(s Source) bool { return s.Family == own.Family }) {
		known = append(known, nestedIn(other)...)
	}
	for _, path := range declared.in(ns) {
		if !hasPath(known, path) {
			return nil, fmt.Errorf("the volume mounted at %q inside it was lost before it had been seen, and its writes would go to the bucket", path)
		}
	}
	nested := nestedIn(place)
	for _, n := range remembered {
		if n.At == place.Mountpoint && !hasPath(nested, n.Path) {
			nested = append(nested, n)
		}
	}
	slices.SortStableFunc(nested, func(a, b Nested) int { return cmp.Compare(len(a.Path), len(b.Path)) })
	return nested, nil
}
