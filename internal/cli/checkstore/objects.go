package checkstore

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// smallestPart is S3's limit for each part but the last.
const smallestPart = 5 << 20

// lookAtStore is the fix for a store that takes a request and then shows something else.
const lookAtStore = "look at the store, and at any cache or proxy before it"

var oldBytes, newBytes = []byte("what was there"), []byte("what came later")

func header(name, value string) store.Header { return store.Header{Name: name, Value: value} }

// holds reports whether an object has exactly these bytes, or for nil that there is no object.
func (r *run) holds(ctx context.Context, name string, data []byte) (bool, error) {
	content, err := r.scratch.Get(ctx, name)
	if content == nil {
		return data == nil, err
	}
	return data != nil && bytes.Equal(content.Data, data), nil
}

// expect is an error unless an object has these bytes after the step that is named.
func (r *run) expect(ctx context.Context, name string, data []byte, step string) error {
	if same, err := r.holds(ctx, name, data); same || err != nil {
		return err
	}
	return fmt.Errorf("a read after %s does not show its result; %s", step, lookAtStore)
}

// inOrder runs steps until one fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// writeAndDelete makes one small object, which is all that a store which deletes nothing is left with.
func (r *run) writeAndDelete(ctx context.Context) (Check, error) {
	const name = "first"
	var headers []store.Header
	if storageClass, ok := r.volume.Options.Get(class.OptionStorageClass); ok {
		headers = append(headers, header("X-Amz-Storage-Class", storageClass))
	}
	err := inOrder(
		func() error { return r.scratch.CheckRemovable(ctx) },
		func() error { return r.scratch.Put(ctx, name, oldBytes, headers...) },
		func() error { return r.scratch.Delete(ctx, name) },
		func() error { return r.expect(ctx, name, nil, "a delete") },
		func() error { return r.scratch.Reclaim(ctx, "") },
	)
	if err != nil {
		return r.orWithPrefix(r.blame(err), err), nil
	}
	return works("an object is stored, and can be removed for good"), nil
}

func (r *run) read(ctx context.Context) (Check, error) {
	const name = "read"
	err := inOrder(
		func() error { return r.scratch.Put(ctx, name, []byte{}) },
		func() error { return r.expect(ctx, name, []byte{}, "writing an empty object") },
		func() error { return r.scratch.Put(ctx, name, newBytes, header("X-Amz-Meta-Mode", "33188")) },
		func() error { return r.expect(ctx, name, newBytes, "replacing an object") },
	)
	if err != nil {
		return Check{}, err
	}
	switch part, err := r.scratch.Get(ctx, name, header("Range", "bytes=5-8")); {
	case err != nil:
		return Check{}, err
	case part == nil || !bytes.Equal(part.Data, newBytes[5:9]):
		return fails("a read of a range gives other bytes", lookAtStore), nil
	case part.Metadata["mode"] != "33188":
		return limits("an object's metadata is lost, so the engine s3fs cannot keep modes, owners and links", "use another engine"), nil
	}
	return works("new and replaced objects are seen at once, whole and in ranges, with their metadata"), nil
}

func (r *run) list(ctx context.Context) (Check, error) {
	const directory = "list/"
	names := []string{directory + "a", directory + "b c+d%20&é", directory + "e/f"}
	for _, name := range names {
		if err := r.scratch.Put(ctx, name, oldBytes); err != nil {
			return Check{}, err
		}
	}
	listed, err := r.scratch.List(ctx, directory, 2)
	if err != nil {
		return Check{}, err
	}
	// Directory buckets list in no order.
	if slices.Sort(listed); !slices.Equal(listed, names) {
		return fails(fmt.Sprintf("a listing in pages shows %.60q just after %q were written", listed[:min(len(listed), 6)], names), lookAtStore), nil
	}
	directories, err := r.scratch.Subdirectories(ctx, directory)
	if err == nil && !slices.Equal(directories, []string{directory + "e/"}) {
		return fails("a listing with a delimiter does not show the directories", lookAtStore), nil
	}
	return works("new objects are listed at once, in pages and by directory"), err
}

// upload stores parts, and leaves the upload to be completed.
func (r *run) upload(ctx context.Context, name string, parts ...[]byte) (*store.ScratchUpload, error) {
	upload, err := r.scratch.BeginUpload(ctx, name, false)
	for _, part := range parts {
		if err == nil {
			err = upload.AddPart(ctx, part)
		}
	}
	return upload, err
}

// multipart also copies its object in parts, which spares the store a second large upload.
func (r *run) multipart(ctx context.Context) (Check, error) {
	const name, copied = "multipart", "multipart-copy"
	data := make([]byte, smallestPart+100)
	_, _ = rand.Read(data) // It never fails.
	upload, err := r.upload(ctx, name, data[:smallestPart], data[smallestPart:])
	if err != nil {
		return Check{}, err
	}
	etag, err := upload.Complete(ctx)
	if err == nil {
		err = inOrder(
			func() error { return r.expect(ctx, name, data, "an upload in parts") },
			func() error { return r.scratch.Copy(ctx, name, copied, smallestPart) },
			func() error { return r.expect(ctx, copied, data, "a copy in parts") },
		)
	}
	if err == nil && etag == "" {
		return r.mountpointNeeds("uploads and copies in parts work, but the answer to an upload has no ETag", true), nil
	}
	return works("an object is uploaded and copied in parts"), err
}

func (r *run) copy(ctx context.Context) (Check, error) {
	const name, copied = "copy source+é", "copy"
	return works("the store copies an object by itself, as clones, snapshots and renames need"), inOrder(
		func() error { return r.scratch.Put(ctx, name, oldBytes) },
		func() error { return r.scratch.Copy(ctx, name, copied, 0) },
		func() error { return r.expect(ctx, copied, oldBytes, "a copy") },
	)
}

func (r *run) reclaim(ctx context.Context) (Check, error) {
	const directory = "reclaim/"
	upload, err := r.upload(ctx, directory+"unfinished", oldBytes)
	if err != nil {
		return Check{}, err
	}
	var before, after bool
	err = inOrder(
		func() (err error) { before, err = upload.Listed(ctx); return err },
		func() error { return r.scratch.Put(ctx, directory+"file", oldBytes) },
		func() error { return r.scratch.Reclaim(ctx, directory) },
		func() error { return r.expect(ctx, directory+"file", nil, "a reclaim") },
		func() (err error) { after, err = upload.Listed(ctx); return err },
	)
	if err == nil && (!before || after) {
		return limits("objects are deleted, but the store does not list unfinished uploads by prefix, so a reclaim leaves them",
			"have the store abort unfinished uploads after some days"), nil
	}
	return works("a prefix is emptied of its objects and unfinished uploads"), err
}
