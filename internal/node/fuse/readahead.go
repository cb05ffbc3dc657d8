package fuse

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// SetReadAhead sets a connection's read-ahead in bytes, and how many such requests its engine gets at once.
// It holds for files that are opened afterwards, and waits for no engine. Probe must have answered, since
// the engine's first answer sets both. sysfs is where that file system is mounted.
func SetReadAhead(sysfs string, device uint64, size int64, queue int) error {
	if err := mountControl(); err != nil {
		return err
	}
	write := func(path string, value int64) error { return os.WriteFile(path, strconv.AppendInt(nil, value, 10), 0) }
	control := fmt.Sprintf("%s/%d/", controlPath, unix.Minor(device))
	// Past the threshold the kernel drops read-ahead that it has begun, and then asks for single pages.
	// So a longer read-ahead without these two would only do harm.
	if err := errors.Join(write(control+"max_background", int64(queue)), write(control+"congestion_threshold", math.MaxUint16)); err != nil {
		return err
	}
	return write(fmt.Sprintf("%s/class/bdi/%d:%d/read_ahead_kb", sysfs, unix.Major(device), unix.Minor(device)), size>>10)
}
