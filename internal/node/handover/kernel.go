package handover

import (
	"errors"

	"golang.org/x/sys/unix"
)

// moveMountBeneath is MOVE_MOUNT_BENEATH of Linux 6.5.
const moveMountBeneath = 0x200

// Kernel says which ways to replace a mount the running kernel has.
type Kernel struct {
	// CanReplace is false before Linux 5.12, where nothing can be repaired.
	CanReplace bool
	// CanMoveBeneath lets a mount be replaced without leaving a layer behind.
	CanMoveBeneath bool
}

// ProbeKernel tries the calls, since distributions backport them. It needs CAP_SYS_ADMIN.
func ProbeKernel() Kernel {
	// A kernel that knows the call and its flags gets as far as the bad descriptor.
	setattr := unix.MountSetattr(-1, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
	beneath := moveMount(-1, -1, moveMountBeneath)
	return Kernel{CanReplace: errors.Is(setattr, unix.EBADF), CanMoveBeneath: errors.Is(beneath, unix.EBADF)}
}
