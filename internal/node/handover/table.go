package handover

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// Mount is one line of a mount table.
type Mount struct {
	*mountinfo.Info
	parent   *Mount
	children []*Mount
	// fenced is true if the mount is read-only by our doing.
	fenced bool
	// deleted is true if the kernel has dropped the name of the directory or file that is mounted.
	deleted bool
}

// Table is the mount table of one namespace.
type Table []*Mount

// OwnTable reads this process's mount table, which unlike stat never waits for an engine.
func OwnTable() (Table, error) {
	file, err := os.Open("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return ParseTable(file)
}

// ParseTable reads the format of /proc/PID/mountinfo.
func ParseTable(r io.Reader) (Table, error) {
	infos, err := mountinfo.GetMountsFromReader(r, nil)
	if err != nil {
		return nil, fmt.Errorf("reading a mount table: %w", err)
	}
	table := make(Table, len(infos))
	byID := make(map[int]*Mount, len(infos))
	for i, info := range infos {
		table[i] = &Mount{Info: info}
		info.Root, table[i].deleted = strings.CutSuffix(info.Root, "//deleted")
		byID[info.ID] = table[i]
	}
	for _, m := range table {
		// A table is not read atomically, and ids are reused: refuse a link that would make a loop.
		if parent := byID[m.Parent]; parent != nil && parent != m && !parent.hasAncestor(m) {
			m.parent = parent
			parent.children = append(parent.children, m)
		}
	}
	return table, nil
}

// At returns the mount that a process sees at path, or nil if path is not a mount point.
func (t Table) At(path string) *Mount {
	for _, m := range t {
		if m.Mountpoint == path && m.visible() {
			return m
		}
	}
	return nil
}

// SubPaths returns the directories and files of a connection that the kubelet has bound for pods,
// as paths from its root.
func (t Table) SubPaths(source Source) []string {
	var paths []string
	for _, m := range t {
		if own, _ := m.Connection(); own == source && m.Root != "/" && isKubeletMount(m) && m.visible() {
			paths = append(paths, m.Root[1:])
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func (t Table) byID(id int) *Mount {
	for _, m := range t {
		if m.ID == id {
			return m
		}
	}
	return nil
}

// Connection returns the FUSE connection behind m. It reports false for a mount that is not ours.
func (m *Mount) Connection() (Source, bool) {
	if m.FSType != "fuse" {
		return Source{}, false
	}
	return ParseSource(m.Source)
}

// Device returns the device number of m's file system.
func (m *Mount) Device() uint64 {
	return unix.Mkdev(uint32(m.Major), uint32(m.Minor)) //nolint:gosec // The kernel prints both from 32 bits.
}

func (m *Mount) hasAncestor(ancestor *Mount) bool {
	for p := m.parent; p != nil; p = p.parent {
		if p == ancestor {
			return true
		}
	}
	return false
}

// visible reports whether no other mount covers m, at its own path or above it.
func (m *Mount) visible() bool {
	if slices.ContainsFunc(m.children, func(c *Mount) bool { return c.Mountpoint == m.Mountpoint }) {
		return false
	}
	for step := m; step.parent != nil; step = step.parent {
		for _, sibling := range step.parent.children {
			if rest, inside := relative(sibling.Mountpoint, step.Mountpoint); inside && rest != "." {
				return false
			}
		}
	}
	return true
}

// below returns the layer that m is stacked on, or nil.
func (m *Mount) below() *Mount {
	if m.parent != nil && m.parent.Mountpoint == m.Mountpoint {
		return m.parent
	}
	return nil
}

// inside returns the visible mounts under m, at any depth.
func (m *Mount) inside() []*Mount {
	var found []*Mount
	for _, child := range m.children {
		if child.visible() {
			found = append(found, child)
		}
		found = append(found, child.inside()...)
	}
	return found
}

// relative returns path as seen from dir, and whether path is dir or lies under it.
func relative(dir, path string) (string, bool) {
	if dir == path {
		return ".", true
	}
	return strings.CutPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}
