package mountpoint

import (
	"regexp"
	"strconv"
	"time"

	"golang.org/x/time/rate"
)

const (
	// usualLog is mount-s3's default filter, without the part for its network library.
	usualLog = "warn,mountpoint_s3=info"
	// filesLog adds each open and each release, and nothing for a read.
	filesLog    = filesTarget + "=debug," + filesTarget + "::handles=info,mountpoint_s3_fs::fuse[release]=debug"
	filesTarget = "mountpoint_s3_fs::fs"
)

var (
	openLine = regexp.MustCompile(`^new (Read|Write) file handle created fh=(\d+) `)
	// openFilesLine is a metric, which comes every 5 s while files are opened or closed.
	openFilesLine = regexp.MustCompile(`^fs\.current_handles\[type=(read|write)\]: (\d+)$`)
)

// openFiles follows the mount's open files. Only speed depends on it.
type openFiles struct {
	// readers has the handles that are open for reading.
	readers map[string]struct{}
	// writers is lowered by the metric alone. A release can last as long as an upload, and takes a place in the queue.
	writers int
	// one is what was last told.
	one bool
	// pace keeps programs that open many files from having the plugin change the queue for each.
	pace *rate.Limiter
}

func newOpenFiles() openFiles {
	return openFiles{readers: map[string]struct{}{}, pace: rate.NewLimiter(rate.Every(time.Second), 8)}
}

// logFilter adds the opens and releases to the log. It is empty where they are not needed, or are in the log anyway.
func (m *mountpoint) logFilter() string {
	if !m.Volume.Reading.InTurn || m.Volume.Options.Has("debug") {
		return ""
	}
	network := "off"
	if m.Volume.Options.Has("debug-crt") {
		network = "debug"
	}
	return usualLog + ",awscrt=" + network + "," + filesLog
}

// countFiles follows a line, and tells when a reader comes to have the only open file, or no longer has.
func (m *mountpoint) countFiles(line logLine) {
	if !m.Volume.Reading.InTurn {
		return
	}
	files := &m.files
	opened, counted := openLine.FindStringSubmatch(line.message), openFilesLine.FindStringSubmatch(line.message)
	switch {
	case opened != nil && opened[1] == "Read":
		files.readers[opened[2]] = struct{}{}
	case opened != nil:
		files.writers++
	case counted != nil && counted[1] == "write":
		files.writers, _ = strconv.Atoi(counted[2])
	case line.span == "release":
		delete(files.readers, line.fields["fh"])
	case counted == nil:
		return
	}
	// A metric makes up for the changes that were not worth telling.
	if one := len(files.readers) == 1 && files.writers == 0; one != files.one && (counted != nil || files.worthTelling(one)) {
		files.one = one
		m.OneFile(one)
	}
}

// worthTelling judges a change that an open or a release has made.
func (f *openFiles) worthTelling(one bool) bool {
	if one {
		return f.pace.Allow()
	}
	// Between two files that are read one after the other, the queue stays short.
	return len(f.readers)+f.writers > 0
}
