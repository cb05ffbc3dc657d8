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
	// proc is the node's /proc, and pods the kubelet's directory of pods.
	proc, pods int

	scanning sync.Mutex
	last     *Snapshot

	// busy holds the places being worked on, so that one that hangs ties up one thread only.
	busy sync.Map
	// tucking is held while a mount is shared for a moment.
	tucking sync.Mutex
}

// NewHost opens the node's /proc, mounted at procDir, and the kubelet's directory of pods. It needs no hostPID.
func NewHost(procDir, podsDir string, kernel Kernel) (*Host, error) {
	proc, err := OpenPath(unix.AT_FDCWD, procDir)
	if err != nil {
		return nil, fmt.Errorf("opening the node's /proc: %w", err)
	}
	pods, err := unix.Open(podsDir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		closeFD(proc)
		return nil, fmt.Errorf("opening the kubelet's directory %s: %w", podsDir, err)
	}
	return &Host{Kernel: kernel, proc: proc, pods: pods}, nil
}

// Snapshot holds the mount tables that had a mount of ours at one time.
type Snapshot struct {
	Taken time.Time
	// own is the plugin's table. What is mounted under the kubelet's directory here propagates to
	// the node and to all who share that directory.
	own    Table
	init   *namespace
	others []*namespace
	// unread says why a namespace, which may have a mount of ours, is missing.
	unread error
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
	pids, err := h.pids()
	if err != nil {
		return nil, err
	}
	if snapshot.own, err = OwnTable(); err != nil {
		return nil, err
	}
	if err := onThread(func(t *thread) error { return h.readTables(t, pids, snapshot) }); err != nil {
		return nil, err
	}
	h.last = snapshot
	return snapshot, nil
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

// readTables reads every mount namespace but our own, the node's first, through its first process that still runs.
func (h *Host) readTables(t *thread, pids []string, snapshot *Snapshot) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(t.proc, "self/ns/mnt", &stat, 0); err != nil {
		return fmt.Errorf("finding our mount namespace: %w", err)
	}
	read := map[uint64]bool{stat.Ino: true}
	for _, pid := range pids {
		err := unix.Fstatat(h.proc, pid+"/ns/mnt", &stat, 0)
		if err == nil && !read[stat.Ino] {
			err = h.readTable(t, namespaceRef{pid: pid, inode: stat.Ino}, snapshot)
			read[stat.Ino] = err == nil || errors.Is(err, errForeign)
		}
		// One container's odd table must not stop the others' repair.
		if err != nil && !errors.Is(err, errForeign) && !errors.Is(err, errChanged) && !h.ended(pid) {
			snapshot.unread = fmt.Errorf("the mounts of process %s cannot be read: %w", pid, err)
		}
	}
	return nil
}

// readTable reads from inside the namespace, since a process that has called chroot shows only part of its table.
func (h *Host) readTable(t *thread, ref namespaceRef, snapshot *Snapshot) error {
	if err := t.enter(h.proc, ref); err != nil {
		return err
	}
	text, err := t.mountinfo()
	if err != nil || ref.pid != "1" && !bytes.Contains(text, []byte(sourcePrefix)) {
		return err
	}
	table, err := ParseTable(bytes.NewReader(text))
	if err != nil {
		return err
	}
	ns := &namespace{namespaceRef: ref, table: table}
	if ref.pid == "1" {
		snapshot.init = ns
		return nil
	}
	cgroups, err := readFileAt(h.proc, ref.pid+"/cgroup")
	if err != nil {
		return err
	}
	ns.describe(string(cgroups), snapshot.init)
	h.markFences(ns, table)
	snapshot.others = append(snapshot.others, ns)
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
