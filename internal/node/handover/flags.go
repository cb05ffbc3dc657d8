package handover

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// Flags are a mount's own options, which its replacement must have too.
type Flags struct {
	// Attributes are the MOUNT_ATTR bits that stand alone.
	Attributes uint64 `json:"attributes"`
	// Atime is a key of atimeModes. It is empty in a record of the first release.
	Atime string `json:"atime,omitempty"`
}

var attributeBits = map[string]uint64{
	"ro":          unix.MOUNT_ATTR_RDONLY,
	"nosuid":      unix.MOUNT_ATTR_NOSUID,
	"nodev":       unix.MOUNT_ATTR_NODEV,
	"noexec":      unix.MOUNT_ATTR_NOEXEC,
	"nodiratime":  unix.MOUNT_ATTR_NODIRATIME,
	"nosymfollow": unix.MOUNT_ATTR_NOSYMFOLLOW,
}

var atimeModes = map[string]uint64{
	"relatime":    unix.MOUNT_ATTR_RELATIME,
	"noatime":     unix.MOUNT_ATTR_NOATIME,
	"strictatime": unix.MOUNT_ATTR_STRICTATIME,
}

// flags returns m's flags as they are without our fence.
func (m *Mount) flags() Flags {
	flags := Flags{Atime: "strictatime"} // A mount table has no word for it.
	for option := range strings.SplitSeq(m.Options, ",") {
		flags.Attributes |= attributeBits[option]
		if _, isMode := atimeModes[option]; isMode {
			flags.Atime = option
		}
	}
	if m.fenced {
		flags.Attributes &^= unix.MOUNT_ATTR_RDONLY
	}
	return flags
}

func (f Flags) writable() bool { return f.Attributes&unix.MOUNT_ATTR_RDONLY == 0 }

// on returns the flags for a clone of origin. The first release recorded every mount with
// nodiratime as writable, so its word for such a mount is not taken.
func (f Flags) on(origin *Mount) Flags {
	if f.Atime == "" && origin.flags().Attributes&unix.MOUNT_ATTR_NODIRATIME != 0 {
		f.Attributes |= unix.MOUNT_ATTR_RDONLY
	}
	return f
}

// restrict gives the open mount these flags, and lifts no restriction that it has.
func restrict(mount int, flags Flags) error {
	change := &unix.MountAttr{Attr_set: flags.Attributes}
	if mode, known := atimeModes[flags.Atime]; known {
		change.Attr_set, change.Attr_clr = change.Attr_set|mode, unix.MOUNT_ATTR__ATIME
	}
	return os.NewSyscallError("mount_setattr", unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH, change))
}
