package objects

import (
	"context"
	"errors"
	"io/fs"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	metaPrefix     = "X-Amz-Meta-"
	metaMode       = metaPrefix + "Mode"
	metaUID        = metaPrefix + "Uid"
	metaGID        = metaPrefix + "Gid"
	metaAccessTime = metaPrefix + "Atime"

	directoryType = "application/x-directory"
)

// directoryFields are the metadata that a directory keeps in its content type too.
var directoryFields = []string{"mode", "uid", "gid", "mtime"}

var fileTypes = []uint64{0, unix.S_IFREG, unix.S_IFDIR, unix.S_IFLNK, unix.S_IFIFO, unix.S_IFSOCK, unix.S_IFCHR, unix.S_IFBLK}

// present fills in from the volume's options what an object's metadata leave open.
func (o *Objects) present(key string, stored http.Header) http.Header {
	header, access := stored.Clone(), o.config.Volume.Access
	kind, volumeMode := uint64(unix.S_IFREG), access.FileMode
	if strings.HasSuffix(key, "/") {
		kind, volumeMode = unix.S_IFDIR, access.DirMode
		o.presentDirectory(header)
	}
	mode, err := strconv.ParseUint(header.Get(metaMode), 10, 16)
	if err != nil || !slices.Contains(fileTypes, mode&unix.S_IFMT) {
		// Other tools write none, or one in octal.
		mode = uint64(volumeMode)
	}
	if mode&unix.S_IFMT == 0 || kind == unix.S_IFDIR {
		mode = mode&^unix.S_IFMT | kind
	}
	// What root makes is the volume's owner's too, or a subPath that the kubelet has made would keep that user out.
	if owner := header.Get(metaUID); access.UID != nil && (owner == "" || owner == "0") {
		header.Set(metaUID, strconv.FormatInt(*access.UID, 10))
	}
	if access.GID != nil {
		header.Set(metaGID, strconv.FormatInt(*access.GID, 10))
		mode |= sharedRights(mode, volumeMode)
	}
	if o.isRoot(key) && !access.AllowOther {
		// The mount admits every uid, so the kernel has to keep them out by this mode.
		mode &^= 0o077
	}
	header.Set(metaMode, strconv.FormatUint(mode, 10))
	return header
}

// sharedRights lets the volume's group write what the owner can, as the kubelet does for fsGroup on a disk.
// What the group may not read was made private on purpose, and stays so.
func sharedRights(mode uint64, volumeMode fs.FileMode) uint64 {
	if mode&unix.S_IRGRP == 0 {
		return 0
	}
	return mode >> 3 & uint64(volumeMode) & unix.S_IWGRP
}

func (o *Objects) presentDirectory(header http.Header) {
	if _, fields, err := mime.ParseMediaType(header.Get("Content-Type")); err == nil && header.Get(metaMode) == "" {
		for _, name := range directoryFields {
			if value := fields[name]; value != "" {
				header.Set(metaPrefix+name, value)
			}
		}
	}
	header.Set("Content-Type", directoryType)
	header.Set("Content-Length", "0")
	if header.Get("Last-Modified") == "" {
		header.Set("Last-Modified", o.started.UTC().Format(http.TimeFormat))
	}
}

// putDirectory stores a directory's attributes in a new, empty object. s3fs would copy the old one
// onto itself, which may not exist, and which some stores cannot do.
func (o *Objects) putDirectory(r *http.Request, key string) (*http.Response, error) {
	put := newRequest(http.MethodPut, key, nil).WithContext(r.Context())
	for name, values := range r.Header {
		if strings.HasPrefix(name, metaPrefix) {
			put.Header[name] = values
		}
	}
	fields := map[string]string{}
	if !o.config.Volume.OnAWS() {
		// Of a directory, SeaweedFS keeps nothing but the content type.
		for _, name := range directoryFields {
			if value := r.Header.Get(metaPrefix + name); value != "" {
				fields[name] = value
			}
		}
	}
	put.Header.Set("Content-Type", mime.FormatMediaType(directoryType, fields))
	if !o.isRoot(key) {
		return o.send(put, key)
	}
	response := answer(http.StatusOK, nil, "")
	if o.config.Volume.Prefix != "" {
		var err error
		if response, err = o.send(put, key); err != nil || response.StatusCode != http.StatusOK {
			return response, err
		}
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.root = rootDirectory{header: put.Header, read: time.Now()}
	return response, nil
}

// rootDirectory is the last that is known of the volume's root. A whole bucket has no object for it.
type rootDirectory struct {
	header http.Header
	read   time.Time
}

// isRoot knows that s3fs names a bucket's root "/".
func (o *Objects) isRoot(key string) bool {
	return key == o.config.Volume.Prefix || key == "/"
}

// lookUpRoot waits for the store only once, since s3fs asks in every call, and so does the node plugin.
func (o *Objects) lookUpRoot(ctx context.Context) (http.Header, error) {
	o.mu.Lock()
	if o.root.header == nil && o.config.Volume.Prefix == "" {
		o.root.header = http.Header{}
	}
	known := o.root.header
	if known != nil && o.config.Volume.Prefix != "" && time.Since(o.root.read) > o.config.TTL {
		o.root.read = time.Now()
		go func() {
			ctx, cancel := context.WithTimeout(context.Background(), o.config.TTL)
			defer cancel()
			_, _ = o.readRoot(ctx)
		}()
	}
	o.mu.Unlock()
	if known != nil {
		return known, nil
	}
	return o.readRoot(ctx)
}

func (o *Objects) readRoot(ctx context.Context) (http.Header, error) {
	begun := time.Now()
	header, _, err := o.fetch(ctx, http.MethodHead, o.config.Volume.Prefix, nil)
	if errors.Is(err, errAbsent) {
		header, err = http.Header{}, nil
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if err == nil && !o.root.read.After(begun) {
		o.root = rootDirectory{header: header, read: begun}
	}
	return header, err
}
