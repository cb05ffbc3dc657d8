package mountpoint

import (
	"strconv"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/guard"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

const rootInode = "1"

// logLine is a line of mount-s3's log:
//
//	TIME LEVEL ThreadId(N) span{field=value ...}: target: message
type logLine struct {
	level string
	// span is the innermost one, such as "open".
	span    string
	fields  map[string]string
	target  string
	message string
}

// endsCall is true for the failure of a FUSE call, and false for that of a request to the store.
func (l logLine) endsCall() bool { return strings.HasPrefix(l.message, l.span+" failed") }

func parseLogLine(text string) (line logLine, ok bool) {
	head, rest, ok := strings.Cut(text, " ThreadId(")
	if !ok {
		return line, false
	}
	line.level = head[strings.LastIndexByte(head, ' ')+1:]
	_, rest, _ = strings.Cut(rest, ") ")
	for {
		end := strings.IndexAny(rest, "{ ")
		if end < 0 || rest[end] != '{' {
			break
		}
		if line.fields == nil {
			line.fields = map[string]string{}
		}
		line.span, rest = rest[:end], cutFields(rest[end+1:], line.fields)
		rest = strings.TrimPrefix(rest, ":")
	}
	line.target, line.message, _ = strings.Cut(strings.TrimPrefix(rest, " "), ": ")
	return line, true
}

// cutFields reads up to the closing brace. A file's name is quoted, and can hold anything.
func cutFields(text string, fields map[string]string) (rest string) {
	for {
		name, rest, ok := strings.Cut(text, "=")
		if !ok {
			return ""
		}
		end := endOfValue(rest)
		value := rest[:end]
		if unquoted, err := strconv.Unquote(value); err == nil {
			value = unquoted
		}
		fields[strings.TrimSpace(name)] = value
		if text = rest[end:]; !strings.HasPrefix(text, " ") {
			return strings.TrimPrefix(text, "}")
		}
	}
}

func endOfValue(text string) int {
	quoted := false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == ' ' || c == '}'):
			return i
		}
	}
	return len(text)
}

// Read uses the log for the start, the exit, the metrics, the number of open files, the wording of refusals
// and the empty files of a full volume. It never judges by it whether data is on its way.
func (m *mountpoint) Read(raw []byte) string {
	text := string(raw)
	line, ok := parseLogLine(text)
	switch {
	case !ok:
		if strings.HasSuffix(text, " is mounted at "+engine.FusePath) {
			m.MarkReady()
			m.Count(protocol.Usage{})
		}
	case line.span == "" && line.target == metricsTarget && line.level == "INFO":
		m.countFiles(line)
		return m.readMetric(text, line.message)
	case line.level == "DEBUG" && (line.target == filesTarget || line.span == "release"):
		if m.countFiles(line); !m.Volume.Options.Has("debug") {
			return ""
		}
	case line.span == "" && strings.HasSuffix(line.message, "shutting down Mountpoint"):
		m.watchOnce.Do(func() { go m.watchWorkers() })
	case line.span == "setattr" && line.fields["ino"] != rootInode && strings.Contains(line.message, `/") is a remote inode`):
		// The plugin provokes this refusal to tell a stored directory from an empty one, but never for the root.
		return ""
	case line.level == "WARN" || line.level == "ERROR":
		m.readFailure(line)
	}
	return text
}

func (m *mountpoint) readFailure(line logLine) {
	if key, full := guard.RefusedAsFull(line.message, m.Volume.Prefix); full && m.Limit != nil {
		// The limit has told of it. Had the program written, that write would have failed. A file that
		// was closed without one is completed at its release, or by an open that overtakes that.
		if line.endsCall() {
			m.RefusalArrived(key, line.span == "release" || line.span == "open")
		}
	} else if kind, message := explainFailure(line, m.Volume.Options); message != "" {
		m.Tell(kind, line.fields["name"], message)
	}
}
