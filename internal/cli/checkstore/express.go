package checkstore

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// Mountpoint sends the rename and the append of S3 Express One Zone to any store. Many take them for a
// plain PUT and answer 200, so only the objects show what was done.

func (r *run) rename(ctx context.Context) (Check, error) {
	const from, to = "rename-from", "rename-to"
	err := inOrder(
		func() error { return r.scratch.Put(ctx, from, newBytes) },
		func() error { return r.scratch.Put(ctx, to, oldBytes) },
	)
	if err != nil {
		return Check{}, err
	}
	if err = r.scratch.RenameObject(ctx, from, to); refused(err) {
		return limits(fmt.Sprintf("it is refused (%s), so Mountpoint cannot rename a file", r.refusal(err)), r.renameFix()), r.expect(ctx, to, oldBytes, "a refused rename")
	} else if err != nil {
		return Check{}, err
	}
	switch target, err := r.scratch.Get(ctx, to); {
	case err != nil:
		return Check{}, err
	case target != nil && len(target.Data) == 0:
		return r.unsafe("the store reports success and empties the target", true, r.renameFix()), nil
	case target == nil || !slices.Equal(target.Data, newBytes):
		return r.unsafe("the store reports success and does not rename", true, r.renameFix()), nil
	}
	gone, err := r.holds(ctx, from, nil)
	if err == nil && !gone {
		return r.unsafe("the store reports success and keeps the old name", true, r.renameFix()), nil
	}
	return works("the store renames an object"), err
}

func (r *run) renameFix() string {
	if !r.writesAsMountpoint() || r.volume.RenameByCopy {
		return ""
	}
	return fmt.Sprintf(`if programs rename files, set the attribute %s: "true" or engine: s3fs`, volume.AttributeRenameByCopy)
}

func (r *run) append(ctx context.Context) (Check, error) {
	const name = "append"
	if err := r.scratch.Put(ctx, name, oldBytes); err != nil {
		return Check{}, err
	}
	fix, used := "", r.volume.Options.Has("incremental-upload")
	if r.writesAsMountpoint() {
		fix = "if programs append to files, use the attribute engine: s3fs"
	}
	if err := r.scratch.Put(ctx, name, newBytes, header("X-Amz-Write-Offset-Bytes", strconv.Itoa(len(oldBytes)))); refused(err) {
		return limits(fmt.Sprintf("it is refused (%s), so Mountpoint cannot append to a file", r.refusal(err)), fix), r.expect(ctx, name, oldBytes, "a refused append")
	} else if err != nil {
		return Check{}, err
	}
	appended, err := r.holds(ctx, name, slices.Concat(oldBytes, newBytes))
	if err == nil && !appended {
		return r.unsafe("the store reports success and overwrites the object", used, fix), nil
	}
	return works("the store appends to an object"), err
}

// unsafe judges a request that loses data. sent says whether the volume's options let Mountpoint send it.
func (r *run) unsafe(seen string, sent bool, fix string) Check {
	switch {
	case r.volume.StoreGuard:
		return limits(seen+", so the store guard keeps that request from it", fix)
	case r.writesAsMountpoint() && sent:
		return fails(seen+", and these volumes have no store guard, so they would lose data", guardFix)
	}
	return limits(seen+", but these volumes never send that request", fix)
}
