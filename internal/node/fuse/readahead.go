package fuse

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// pageLimitPath has the most pages that a request may have. A connection keeps the value that it had at its mount.
const pageLimitPath = "/proc/sys/fs/fuse/max_pages_limit"

// pageLimit keeps a mount from getting the limit that is meant for another.
var pageLimit sync.Mutex

// withRequestSize raises the node's limit while mount runs, and no longer, since other FUSE programs size their
// buffers by it. Linux has that setting from 6.13 on. Without it the mount has the usual requests, and works all the same.
func withRequestSize(size int64, mount func() error) error {
	pageLimit.Lock()
	defer pageLimit.Unlock()
	wanted := size / int64(os.Getpagesize())
	before, _ := os.ReadFile(pageLimitPath)
	if limit, err := strconv.ParseInt(strings.TrimSpace(string(before)), 10, 64); err == nil && limit < wanted && write(pageLimitPath, wanted) == nil {
		defer func() { _ = write(pageLimitPath, limit) }()
	}
	return mount()
}

func write(path string, value int64) error {
	return os.WriteFile(path, strconv.AppendInt(nil, value, 10), 0)
}

// SetReadAhead sets a connection's read-ahead in bytes. It holds for files that are opened afterwards, and waits
// for no engine. Probe must have answered, since the engine's first answer undoes it. sysfs is where that file
// system is mounted.
func SetReadAhead(sysfs string, device uint64, size int64) error {
	// Past the threshold the kernel drops read-ahead that it has begun, and then asks for single pages.
	// So a longer read-ahead without this would only do harm.
	if err := setControl(device, "congestion_threshold", math.MaxUint16); err != nil {
		return err
	}
	return write(fmt.Sprintf("%s/class/bdi/%d:%d/read_ahead_kb", sysfs, unix.Major(device), unix.Minor(device)), size>>10)
}

// SetQueue sets how many reads ahead a connection's engine gets at once. Probe must have answered for this too.
func SetQueue(device uint64, length int) error {
	return setControl(device, "max_background", int64(length))
}

func setControl(device uint64, name string, value int64) error {
	path, err := controlFile(device, name)
	if err != nil {
		return err
	}
	return write(path, value)
}
