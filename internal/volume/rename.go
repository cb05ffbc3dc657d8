package volume

import "fmt"

// AttributeRenameByCopy set to "true" has the store guard rename files for an engine that cannot.
const AttributeRenameByCopy = "renameByCopy"

// renameByCopy has nothing to do where nothing can be renamed, or where the engine or Amazon S3 renames by itself.
func (p *parser) renameByCopy() error {
	v := p.volume
	wanted, err := p.boolean(AttributeRenameByCopy, false)
	directoryBucket := (&Volume{Bucket: v.Bucket, Options: p.options}).DirectoryBucket()
	if !wanted || v.ReadOnly || !Traits(v.Engine).asksStoreToRename || v.OnAWS() && directoryBucket {
		return err
	}
	guarded, err := p.boolean(AttributeStoreGuard, true)
	switch {
	case err != nil:
		return err
	case !guarded:
		return fmt.Errorf(`attribute %q needs the store guard, which carries out the rename; remove the attribute %s: "false"`, AttributeRenameByCopy, AttributeStoreGuard)
	case !p.options.Has("allow-delete"):
		return fmt.Errorf(`attribute %q deletes a file's old name, which the volume does not allow; add the mount option allow-delete, or set the attribute %s: "true"`,
			AttributeRenameByCopy, AttributeDefaultMountOptions)
	case p.options.Has("bind"):
		return fmt.Errorf(`attribute %q cannot work with the mount option "bind", as the engine reaches the store guard on loopback; remove one of them`, AttributeRenameByCopy)
	case IsARN(v.Bucket):
		return fmt.Errorf("attribute %q cannot work with an ARN as the bucket; give the access point's alias", AttributeRenameByCopy)
	}
	v.RenameByCopy = true
	return nil
}
