package preload

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// An engine is not trusted, and could list without end.
const (
	// MaxFiles is how many files one preload reads.
	MaxFiles = 50_000
	// maxEntries is how many names it looks at.
	maxEntries = 1_000_000
	// maxPath is the longest key that S3 takes.
	maxPath = 1024
)

var errTooMany = fmt.Errorf("a preload takes up to %d files, from among %d names", MaxFiles, maxEntries)

type file struct {
	path string
	size int64
}

// lister finds the files that patterns pick. It enters no directory in which none can be.
type lister struct {
	root    int
	files   []file
	entries int
}

// list returns what it has found, by path, even if it then failed.
func list(ctx context.Context, root int, patterns volume.Patterns) ([]file, error) {
	l := &lister{root: root}
	err := l.walk(ctx, ".", patterns)
	slices.SortFunc(l.files, func(a, b file) int { return strings.Compare(a.path, b.path) })
	return l.files, err
}

func (l *lister) walk(ctx context.Context, name string, patterns volume.Patterns) error {
	fd, err := open(l.root, name, unix.S_IFDIR, 0)
	if err != nil {
		return unlessGone(err)
	}
	dir := os.NewFile(uintptr(fd), name)
	defer func() { _ = dir.Close() }()
	for {
		names, err := dir.Readdirnames(256)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, entry := range names {
			if err := l.visit(ctx, fd, path.Join(name, entry), patterns.Beneath(entry)); err != nil {
				return err
			}
		}
	}
}

func (l *lister) visit(ctx context.Context, dir int, name string, patterns volume.Patterns) error {
	if l.entries++; l.entries > maxEntries {
		return errTooMany
	}
	if err := ctx.Err(); err != nil || len(patterns) == 0 || len(name) > maxPath {
		return err
	}
	var stat unix.Stat_t
	switch err := unix.Fstatat(dir, path.Base(name), &stat, unix.AT_SYMLINK_NOFOLLOW); {
	case err != nil:
		return unlessGone(err)
	case stat.Mode&unix.S_IFMT == unix.S_IFDIR:
		return l.walk(ctx, name, patterns)
	case stat.Mode&unix.S_IFMT != unix.S_IFREG || !patterns.Picked():
	case len(l.files) == MaxFiles:
		return errTooMany
	default:
		l.files = append(l.files, file{name, stat.Size})
	}
	return nil
}

// unlessGone forgives the error for what was deleted after it was listed.
func unlessGone(err error) error {
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

// open opens a file or a directory beneath root for reading, and nothing of another kind, such as a pipe.
// Package os would offer the descriptor to Go's poller, and the whole process would wait for the engine's answer.
func open(root int, name string, kind uint32, flags int) (int, error) {
	place, err := handover.OpenPath(root, name)
	if err != nil {
		return -1, err
	}
	defer func() { _ = unix.Close(place) }()
	var stat unix.Stat_t
	if err := unix.Fstat(place, &stat); err != nil {
		return -1, err
	}
	if stat.Mode&unix.S_IFMT != kind {
		return -1, unix.ENOENT
	}
	return unix.Open(handover.FDPath(place), unix.O_RDONLY|unix.O_CLOEXEC|flags, 0)
}
