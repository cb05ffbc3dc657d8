package handover

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A fence makes a volume read-only in one container until its nested mounts are back. It looks
// like any read-only mount, so each has a record, which is written first and removed last. A mount
// without one is never made writable.

// fenceRecord names the empty file that says that the mount with that id, at place, is our fence.
// It is in the kubelet's directory for the pod, and so outlives the plugin and goes with the pod.
func fenceRecord(ns *namespace, place *Mount, mountID int) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %d %d %q %q", ns.container, ns.inode, mountID, place.Source, place.Mountpoint))
	return fmt.Sprintf("%s/mountpoint-operator-fence-%x", ns.pod, sum[:16])
}

// markFences marks the mounts in a table of ns that have a record.
func (h *Host) markFences(ns *namespace, table Table) {
	for _, m := range table {
		if _, ours := m.Connection(); ours && ns.pod != "" && !m.flags().writable() {
			m.fenced = unix.Fstatat(h.pods, fenceRecord(ns, m, m.ID), &unix.Stat_t{}, 0) == nil
		}
	}
}

// fence makes place, which is open as fd, read-only. One with files open for writing cannot be, so
// it is covered with a copy that is, and the error leaves that to the next sweep.
func (h *Host) fence(ns *namespace, place *Mount, fd int) error {
	if err := h.makeFence(ns, place, fd); !errors.Is(err, unix.EBUSY) {
		return err
	}
	cover, err := clone(fd, unix.AT_RECURSIVE)
	if err != nil {
		return err
	}
	defer closeFD(cover)
	if err := h.makeFence(ns, place, cover); err != nil {
		return err
	}
	return cmp.Or(moveMount(cover, fd, 0), errChanged)
}

func (h *Host) makeFence(ns *namespace, place *Mount, mount int) error {
	id, err := identify(mount)
	if err != nil {
		return err
	}
	record := fenceRecord(ns, place, id.mountID)
	// Without its record the fence stays for good, which is better than writes that go astray.
	unrecorded := unix.Mknodat(h.pods, record, unix.S_IFREG|0o600, 0)
	if err := restrict(mount, Flags{Attributes: unix.MOUNT_ATTR_RDONLY}); err != nil {
		_ = unix.Unlinkat(h.pods, record, 0)
		return err
	}
	if unrecorded != nil && !errors.Is(unrecorded, unix.EEXIST) {
		return fmt.Errorf("it has been made read-only, and stays so as that could not be recorded: %w", unrecorded)
	}
	return nil
}

// unfence makes place, which is open as fd, writable again.
func (h *Host) unfence(ns *namespace, place *Mount, fd int) error {
	if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return os.NewSyscallError("mount_setattr", err)
	}
	return os.NewSyscallError("unlink", unix.Unlinkat(h.pods, fenceRecord(ns, place, place.ID), 0))
}
