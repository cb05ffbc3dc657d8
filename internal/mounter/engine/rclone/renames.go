package rclone

import "strings"

// renames spots an upload that ends while its file is being renamed. rclone then takes the file for stored,
// although the upload went to the old name.
type renames struct {
	underWay int
	// uploaded has the files whose upload has ended since there was last no rename under way.
	uploaded map[string]bool
}

// crossed follows rclone's trace, and is true for the line that ends the rename of such a file.
func (r *renames) crossed(line logLine, ofNode bool) bool {
	switch {
	case ofNode && strings.HasPrefix(line.Message, "Rename: oldName="):
		if r.underWay++; r.underWay == 1 {
			r.uploaded = map[string]bool{}
		}
	case ofNode && strings.HasPrefix(line.Message, ">Rename:"):
		r.underWay--
	case r.underWay > 0 && strings.HasPrefix(line.Message, "vfs cache: upload succeeded"):
		r.uploaded[line.Object] = true
	}
	return r.underWay > 0 && strings.HasPrefix(line.Message, renamedInCache) && r.uploaded[line.Object]
}
