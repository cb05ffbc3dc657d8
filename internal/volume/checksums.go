package volume

import "strings"

// WithoutChecksums reports whether the options turn off the checksums of uploads.
func (o Options) WithoutChecksums() bool {
	value, _ := o.Get("upload-checksums")
	return strings.EqualFold(value, "off")
}

// checksums warns of a fault of mount-s3: without checksums, its own check of an empty file's upload fails, after close has returned.
func (p *parser) checksums() error {
	if ownOptions := Traits(p.volume.Engine).honours == nil; ownOptions && !p.volume.ReadOnly && p.options.WithoutChecksums() {
		p.warn(`with the mount option "upload-checksums=off", Mountpoint loses empty files, though their close succeeds; remove the option, which Ceph does not need, or use the attribute engine: s3fs`)
	}
	return nil
}
