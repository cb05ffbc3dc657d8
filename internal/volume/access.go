package volume

import (
	"errors"
	"io/fs"
)

// Access says who owns the files and who gets in.
type Access struct {
	// UID and GID are nil for the mount pod's own.
	UID, GID          *int64
	DirMode, FileMode fs.FileMode
	// AllowOther admits every uid, subject to the modes. Root is always admitted.
	AllowOther bool
}

// OpenToAll reports whether the kernel is to check no owner or mode. Where the modes let every uid do
// everything, its checks would only refuse chmod, chown and utimes, since no workload is the owner.
//
// Without them Mountpoint passes every file for executable in access(2). So it takes renameByCopy too:
// programs that rename a temporary file often set its mode first.
func (v *Volume) OpenToAll() bool {
	a := v.Access
	return (Traits(v.Engine).ignoresChmod || v.RenameByCopy) && !v.ReadOnly && a.AllowOther && a.DirMode == 0o777 && a.FileMode&0o666 == 0o666
}

// access lets the workloads' fsGroup supply whatever the options do not set.
func (p *parser) access() error {
	a := Access{DirMode: 0o755, FileMode: 0o644}
	if group := p.source.FSGroup; group != nil {
		a = Access{GID: group, DirMode: 0o770, FileMode: 0o660, AllowOther: true}
	}
	p.options.take("allow-root")
	a.AllowOther = p.options.takeFlag("allow-other") || a.AllowOther
	refusesRoot := Traits(p.volume.Engine).refusesRoot
	if uid, ok := p.options.takeNumber("uid", 10); ok {
		if uid == 0 && refusesRoot {
			return errors.New(`mount option "uid" cannot be 0 under Mountpoint; remove it, as root has access in any case`)
		}
		a.UID = &uid
	}
	if gid, ok := p.options.takeNumber("gid", 10); ok {
		if gid == 0 && refusesRoot {
			return errors.New(`mount option "gid" cannot be 0 under Mountpoint; remove it, and set fsGroup: 0 on the pod`)
		}
		a.GID = &gid
	}
	if mode, ok := p.options.takeNumber("dir-mode", 8); ok {
		a.DirMode = fs.FileMode(mode)
	}
	if mode, ok := p.options.takeNumber("file-mode", 8); ok {
		a.FileMode = fs.FileMode(mode)
	}
	p.volume.Access = a
	return nil
}
