package checkstore

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"net/http"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	unnoticed = ", so bytes that are damaged on the way would be stored"
	guardFix  = "remove the attribute " + volume.AttributeStoreGuard + `: "false"`
)

func (r *run) contentMD5(ctx context.Context) (Check, error) {
	if r.volume.DirectoryBucket() {
		return Check{Result: Skipped, Detail: "directory buckets do not take it"}, nil
	}
	sum := md5.Sum(oldBytes)
	switch err := r.scratch.Put(ctx, "md5", newBytes, header("Content-MD5", base64.StdEncoding.EncodeToString(sum[:]))); {
	case err == nil:
		return limits("a wrong digest is accepted"+unnoticed, ""), nil
	case status(err) != http.StatusBadRequest:
		return Check{}, err
	}
	return works("a wrong digest is refused"), nil
}

// uploadAsMountpoint stores one part, followed by the checksum of summed.
func (r *run) uploadAsMountpoint(ctx context.Context, name string, data, summed []byte) (*store.ScratchUpload, error) {
	upload, err := r.scratch.BeginUpload(ctx, name, true)
	if err == nil {
		err = upload.AddPartWithTrailer(ctx, data, summed)
	}
	if err == nil {
		_, err = upload.Complete(ctx)
	}
	return upload, err
}

func (r *run) trailingChecksum(ctx context.Context) (Check, error) {
	const name = "trailer"
	upload, err := r.uploadAsMountpoint(ctx, name, oldBytes, oldBytes)
	if refused(err) {
		return r.trailerQuirk(fmt.Sprintf("a part that ends in a CRC32C is refused (%s)", r.refusal(err)), code(err) == store.UnknownTrailer), nil
	} else if err != nil {
		return Check{}, err
	}
	if same, err := r.holds(ctx, name, oldBytes); err != nil {
		return Check{}, err
	} else if !same {
		return r.trailerQuirk("a part that ends in a CRC32C is accepted and stored wrongly", upload.KeptFrames), nil
	}
	switch _, err := r.uploadAsMountpoint(ctx, name, newBytes, oldBytes); {
	case err == nil:
		return limits("a wrong CRC32C is accepted"+unnoticed, ""), nil
	case !refused(err):
		return Check{}, err
	}
	return works("a right CRC32C is accepted, and a wrong one refused"), nil
}

// emptyPart is how Mountpoint stores an empty file.
func (r *run) emptyPart(ctx context.Context) (Check, error) {
	const name = "empty-part"
	upload, err := r.upload(ctx, name, []byte{})
	taken := err == nil
	if taken {
		_, err = upload.Complete(ctx)
	}
	if refused(err) {
		// The guard corrects the refusal of the part, but not that of the request to complete the upload.
		corrected := !taken && status(err) == http.StatusBadRequest && store.RefusesForm(code(err))
		return r.mountpointNeeds(fmt.Sprintf("an upload of one empty part is refused (%s)", r.refusal(err)), corrected), nil
	}
	if err == nil {
		err = r.expect(ctx, name, []byte{}, "an upload of one empty part")
	}
	return works("an upload of one empty part makes an empty object"), err
}

func (r *run) writesAsMountpoint() bool {
	return volume.Traits(r.volume.Engine).NeedsGuard && !r.volume.ReadOnly
}

func (r *run) trailerQuirk(quirk string, corrected bool) Check {
	if checksums, _ := r.volume.Options.Get("upload-checksums"); checksums == "off" {
		return limits(quirk+", but these volumes send none", "")
	}
	return r.mountpointNeeds(quirk, corrected)
}

// mountpointNeeds judges a quirk that only Mountpoint's writes meet. corrected says whether the store guard knows it.
func (r *run) mountpointNeeds(quirk string, corrected bool) Check {
	switch {
	case !r.writesAsMountpoint():
		return limits(quirk+", which matters only to volumes that Mountpoint writes", "")
	case !corrected:
		return fails(quirk+", so Mountpoint's writes go wrong, even behind the store guard", "use the attribute engine: s3fs")
	case r.volume.StoreGuard:
		return limits(quirk+", which the store guard makes up for", "")
	}
	return fails(quirk+", and without the store guard Mountpoint's writes go wrong", guardFix)
}
