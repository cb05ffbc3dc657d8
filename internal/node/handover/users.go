package handover

import (
	"bytes"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// InUse reports whether any process on the node has a file of the device open or mapped, or its
// working or root directory there. It fails if it found none but could not read every process.
// The caller keeps the device mounted, so its number is not reused.
func (h *Host) InUse(device uint64) (bool, error) {
	pids, err := h.pids()
	if err != nil {
		return false, err
	}
	var unknown error
	for _, pid := range pids {
		uses, err := h.uses(pid, device)
		if uses {
			return true, nil
		}
		if err != nil && !h.ended(pid) {
			unknown = fmt.Errorf("reading the open files of process %s: %w", pid, err)
		}
	}
	return false, unknown
}

func (h *Host) uses(pid string, device uint64) (bool, error) {
	fds, unknown := readDirAt(h.proc, pid+"/fd")
	links := []string{pid + "/cwd", pid + "/root"}
	for _, fd := range fds {
		links = append(links, pid+"/fd/"+fd)
	}
	for _, link := range links {
		// With an empty mask and DONT_SYNC, no file system is asked. Audit may ask one, but not ours: see fuse.Probe.
		var stat unix.Statx_t
		err := unix.Statx(h.proc, link, unix.AT_STATX_DONT_SYNC, 0, &stat)
		if err == nil && unix.Mkdev(stat.Dev_major, stat.Dev_minor) == device {
			return true, nil
		}
		if err != nil && !errors.Is(err, unix.ENOENT) { // That file has been closed.
			unknown = err
		}
	}
	maps, err := readFileAt(h.proc, pid+"/maps")
	return bytes.Contains(maps, fmt.Appendf(nil, " %02x:%02x ", unix.Major(device), unix.Minor(device))), errors.Join(unknown, err)
}

// ended reports whether a process has ended. One that is yet to be reaped has no namespaces.
func (h *Host) ended(pid string) bool {
	err := unix.Fstatat(h.proc, pid+"/ns/mnt", &unix.Stat_t{}, 0)
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH)
}
