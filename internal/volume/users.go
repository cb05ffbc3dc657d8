package volume

import (
	"fmt"
	"io/fs"
	"slices"
)

// MountPodUID is the mount pod's user outside OpenShift. It owns the files unless the option uid names another.
const MountPodUID = 65532

// User is whom a container runs as, other than root.
type User struct {
	// UID and Groups are nil where the image decides them, and nobody has told.
	UID    *int64
	Groups []int64
}

// KeepsOut says why the user cannot read the volume, and what to do. It returns "" where the user may be let in.
func (v *Volume) KeepsOut(user User) (why, fix string) {
	a, traits := v.Access, Traits(v.Engine)
	is := func(uid int64) bool { return user.UID != nil && *user.UID == uid }
	mayOwn := a.UID == nil && is(MountPodUID) || a.UID != nil && (user.UID == nil || is(*a.UID))
	if !a.AllowOther && !is(MountPodUID) && (traits.filtersUsers || !mayOwn) {
		return "it lacks the mount option allow-other", "set fsGroup in the pod's securityContext, or have allow-other added to the volume's mount options"
	}
	// The mount pod's own group is 0.
	group := int64(0)
	if a.GID != nil {
		group = *a.GID
	}
	mayBelong := user.Groups == nil || slices.Contains(user.Groups, group)
	reads := func(shift fs.FileMode) bool { return a.DirMode>>shift&0o1 != 0 && a.FileMode>>shift&0o4 != 0 }
	if mayOwn && reads(6) || mayBelong && reads(3) || reads(0) {
		return "", ""
	}
	why = fmt.Sprintf("its modes %03o for directories and %03o for files keep that user out", uint32(a.DirMode), uint32(a.FileMode))
	if traits.StoresDirectories {
		why += " of all that has no owner and mode of its own"
	}
	return why, "run it as the volume's uid or in its gid, or have dir-mode=755 and file-mode=644 set in the volume's mount options"
}
