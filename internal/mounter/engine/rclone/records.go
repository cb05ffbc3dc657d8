package rclone

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// record is what rclone keeps in vfsMeta about the file of the same path in vfs.
type record struct {
	// Dirty is true from a file's first change until it is stored.
	Dirty bool
	Size  int64
	// Present are the parts that the file on disk holds.
	Present []byteRange `json:"Rs"`
	// These are only passed on.
	ModTime, ATime time.Time
	Fingerprint    string
}

type byteRange struct{ Pos, Size int64 }

// cachedFile is a file in one of rclone's caches.
type cachedFile struct {
	// name is its path in the volume, or in the cache when the volume is not known.
	name                 string
	recordPath, dataPath string
	record               record
	// torn is true when the record does not parse. rclone rewrites records in place.
	torn bool
}

func writeCacheDir(config engine.Config) string { return filepath.Join(config.ScratchDir, "rclone") }

func leftovers(config engine.Config) (protocol.Uploads, error) {
	files, err := dirtyFiles(config)
	return describePending(files), err
}

func describePending(files map[string]bool) protocol.Uploads {
	return protocol.Uploads{Pending: len(files), Names: engine.FirstNames(slices.Collect(maps.Keys(files)))}
}

func dirtyFiles(config engine.Config) (map[string]bool, error) {
	files := map[string]bool{}
	return files, walkRecords(config, func(file cachedFile) error {
		if file.record.Dirty || file.torn {
			files[file.name] = true
		}
		return nil
	})
}

// walkRecords looks at whole caches, since rclone changes some characters of a prefix in its paths.
func walkRecords(config engine.Config, visit func(cachedFile) error) error {
	for _, cache := range []string{writeCacheDir(config), config.CacheDir} {
		root := filepath.Join(cache, "vfsMeta")
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			var content []byte
			if err == nil && !entry.IsDir() {
				content, err = os.ReadFile(path)
			}
			switch {
			case errors.Is(err, fs.ErrNotExist):
				return nil
			case err != nil || entry.IsDir():
				return err
			}
			var record record
			torn := json.Unmarshal(content, &record) != nil
			inCache := strings.TrimPrefix(path, root+"/")
			return visit(cachedFile{
				name: nameInVolume(config, inCache), record: record, torn: torn,
				recordPath: path, dataPath: filepath.Join(cache, "vfs", inCache),
			})
		})
		if pathError, ok := errors.AsType[*fs.PathError](err); ok {
			// The path would show a file's name to other namespaces.
			return fmt.Errorf("cannot use rclone's records of unsent files: %w", pathError.Err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// nameInVolume drops the directories that stand for the remote, the bucket and the prefix.
func nameInVolume(config engine.Config, inCache string) string {
	depth := 1
	if v := config.Volume; v != nil {
		depth = 2 + strings.Count(v.Prefix, "/")
	}
	parts := strings.SplitN(inCache, "/", depth+1)
	return parts[len(parts)-1]
}

// mendRecords runs before rclone, which deletes a file whose record a crash or a full disk has torn.
// Such a file is sent again if it is whole, and if it cannot be a mere copy that was cached for reading.
func (r *rclone) mendRecords() error {
	return walkRecords(r.Config, func(file cachedFile) error {
		if !file.torn {
			return recordGrowth(file)
		}
		size, whole, err := measure(file.dataPath)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			return err
		case whole && r.Volume.Cache == nil:
			return file.save(record{Dirty: true, Size: size, Present: []byteRange{{Size: size}}})
		case !r.Volume.ReadOnly:
			r.Tell(protocol.UploadFailed, file.name, "a crash damaged rclone's record of a file, whose last changes may not be stored; check the object, and write the file again")
		}
		return nil
	})
}

func (f cachedFile) save(r record) error {
	content, err := json.Marshal(r)
	return errors.Join(err, os.WriteFile(f.recordPath, content, 0o600))
}

// recordGrowth adds to a changed file's record what was written past its recorded end. rclone records
// the first write, and the others only after the close. It would look for those in the store.
func recordGrowth(file cachedFile) error {
	r := file.record
	if !r.Dirty {
		return nil
	}
	info, err := os.Stat(file.dataPath)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil || info.Size() <= r.Size {
		return err
	}
	// The parts are in order, and none may touch the next.
	start := r.Size
	if i := slices.IndexFunc(r.Present, func(part byteRange) bool { return part.Pos+part.Size >= r.Size }); i >= 0 {
		start, r.Present = min(start, r.Present[i].Pos), r.Present[:i]
	}
	r.Size, r.Present = info.Size(), append(r.Present, byteRange{start, info.Size() - start})
	return file.save(r)
}

// measure takes a file for whole if it has no hole, which could be a part that was never downloaded.
// After a power cut a file can be empty on disk whatever was written to it, so an empty one is not whole.
func measure(path string) (size int64, whole bool, err error) {
	data, err := os.Open(path)
	if err != nil {
		return 0, false, err
	}
	defer func() { _ = data.Close() }()
	info, err := data.Stat()
	if err != nil || info.Size() == 0 {
		return 0, false, err
	}
	hole, err := data.Seek(0, unix.SEEK_HOLE)
	return info.Size(), hole == info.Size(), err
}
