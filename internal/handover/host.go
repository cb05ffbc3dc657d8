package handover

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/types"
)

// errChanged means that a container or mount was not as it had been a moment before.
var errChanged = errors.New("its mount point has changed or gone")

// Host is the node, seen through its /proc.
type Host struct {
	Kernel Kernel
	proc   int

	scanning sync.Mutex
	last     *Snapshot

	// busy holds the places being worked on, so that one that hangs ties up one thread only.
	busy sync.Map
}

// NewHost opens the node's /proc, mounted at procDir. It needs no hostPID.
func NewHost(procDir string, kernel Kernel) (*Host, error) {
	proc, err := openPath(unix.AT_FDCWD, procDir)
	if err != nil {
		return nil, fmt.Errorf("opening the node's /proc: %w", err)
	}
	return &Host{Kernel: kernel, proc: proc}, nil
}

// Snapshot holds the mount tables that had a mount of ours at one time.
type Snapshot struct {
	Taken time.Time
	// own is the plugin's table. What is mounted under the kubelet's directory here propagates to
	// the node and to all who share that directory.
	own    Table
	init   *namespace
	others []*namespace
}

type namespaceRef struct {
	pid   string
	inode uint64
}

type namespace struct {
	namespaceRef
	table Table
	// pod and container are empty for a namespace that is no container's.
	pod       types.UID
	container string
	// starting is true while the runtime is still putting the container's mounts together.
	starting bool
}

// Scan returns a snapshot begun at or after since. Mounts share snapshots, so that the cost does
// not grow with their number.
func (h *Host) Scan(since time.Time) (*Snapshot, error) {
	h.scanning.Lock()
	defer h.scanning.Unlock()
	if h.last != nil && !h.last.Taken.Before(since) {
		return h.last, nil
	}
	snapshot := &Snapshot{Taken: time.Now()}
	refs, err := h.namespaces()
	if err != nil {
		return nil, err
	}
	if snapshot.own, err = OwnTable(); err != nil {
		return nil, err
	}
	if err := onThread(func(t *thread) error { return h.readTables(t, refs, snapshot) }); err != nil {
		return nil, err
	}
	h.last = snapshot
	return snapshot, nil
}

// namespaces lists every mount namespace but our own, with the node's first.
func (h *Host) namespaces() ([]namespaceRef, error) {
	var stat unix.Stat_t
	if err := unix.Stat("/proc/self/ns/mnt", &stat); err != nil {
		return nil, fmt.Errorf("finding our mount namespace: %w", err)
	}
	seen := map[uint64]bool{stat.Ino: true}
	pids, err := h.pids()
	if err != nil {
		return nil, err
	}
	var refs []namespaceRef
	for _, pid := range pids {
		if unix.Fstatat(h.proc, pid+"/ns/mnt", &stat, 0) == nil && !seen[stat.Ino] {
			seen[stat.Ino] = true
			refs = append(refs, namespaceRef{pid: pid, inode: stat.Ino})
		}
	}
	return refs, nil
}

// pids lists the node's processes, in the kernel's ascending order.
func (h *Host) pids() ([]string, error) {
	entries, err := readDirAt(h.proc, ".")
	if err != nil {
		return nil, fmt.Errorf("listing the node's processes: %w", err)
	}
	return slices.DeleteFunc(entries, func(name string) bool {
		_, err := strconv.Atoi(name)
		return err != nil
	}), nil
}

// readTables reads from inside each namespace, since a process that has called chroot shows only part of its table.
func (h *Host) readTables(t *thread, refs []namespaceRef, snapshot *Snapshot) error {
	for _, ref := range refs {
		if err := t.enter(h.proc, ref); errors.Is(err, errChanged) {
			continue
		} else if err != nil {
			return err
		}
		text, err := t.mountinfo()
		if err != nil {
			return err
		}
		if ref.pid != "1" && !bytes.Contains(text, []byte(sourcePrefix)) {
			continue
		}
		table, err := ParseTable(bytes.NewReader(text))
		if err != nil {
			continue // One container's odd table must not stop the others' repair.
		}
		ns := &namespace{namespaceRef: ref, table: table}
		if ref.pid == "1" {
			snapshot.init = ns
			continue
		}
		cgroups, err := readFileAt(h.proc, ref.pid+"/cgroup")
		if err != nil {
			continue // The process has gone.
		}
		ns.describe(string(cgroups), snapshot.init)
		snapshot.others = append(snapshot.others, ns)
	}
	return nil
}

var podCgroup = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`pod([0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12})`)
})

// describe finds whose namespace this is. The pod comes from the cgroup, which a container cannot
// forge, and the container from the termination log that the kubelet mounts into each.
func (ns *namespace) describe(cgroups string, init *namespace) {
	match := podCgroup().FindStringSubmatch(cgroups)
	if match == nil {
		return
	}
	ns.pod = types.UID(strings.ReplaceAll(match[1], "_", "-"))
	for _, m := range ns.table {
		if _, rest, found := strings.Cut(m.Root, "/pods/"+string(ns.pod)+"/containers/"); found {
			ns.container, _, _ = strings.Cut(rest, "/")
			break
		}
	}
	if init != nil {
		root, nodeRoot := ns.table.At("/"), init.table.At("/")
		ns.starting = root != nil && nodeRoot != nil && root.Device() == nodeRoot.Device() && root.Root == nodeRoot.Root
	}
}
