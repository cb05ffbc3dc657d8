package handover

import (
	"bytes"
	"fmt"

	"golang.org/x/sys/unix"
)

// InUse reports whether any process on the node has a file of the device open or mapped, or its
// working or root directory there. The caller keeps the device mounted, so its number is not reused.
func (h *Host) InUse(device uint64) (bool, error) {
	pids, err := h.pids()
	if err != nil {
		return false, err
	}
	mapped := fmt.Appendf(nil, " %02x:%02x ", unix.Major(device), unix.Minor(device))
	for _, pid := range pids {
		// An error here means that the process has gone.
		fds, _ := readDirAt(h.proc, pid+"/fd")
		links := []string{pid + "/cwd", pid + "/root"}
		for _, fd := range fds {
			links = append(links, pid+"/fd/"+fd)
		}
		for _, link := range links {
			// With an empty mask and DONT_SYNC, no file system is asked. Audit may ask one, but not ours: see fuse.Probe.
			var stat unix.Statx_t
			if unix.Statx(h.proc, link, unix.AT_STATX_DONT_SYNC, 0, &stat) == nil && unix.Mkdev(stat.Dev_major, stat.Dev_minor) == device {
				return true, nil
			}
		}
		if maps, _ := readFileAt(h.proc, pid+"/maps"); bytes.Contains(maps, mapped) {
			return true, nil
		}
	}
	return false, nil
}
