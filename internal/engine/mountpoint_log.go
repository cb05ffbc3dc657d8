package engine

import (
	"strconv"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// logLine is a line of mount-s3's log:
//
//	TIME LEVEL ThreadId(N) span{field=value ...}: target: message
type logLine struct {
	level string
	// span is the innermost one, such as "open" or "put_object".
	span    string
	fields  map[string]string
	message string
}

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
	_, line.message, _ = strings.Cut(rest, ": ")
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

func (m *mountpoint) read(raw []byte) string {
	text := string(raw)
	line, ok := parseLogLine(text)
	switch {
	case !ok:
		if strings.HasSuffix(text, " is mounted at "+fusePath) {
			m.markReady()
		}
	case strings.HasPrefix(line.span, "put_object"):
		m.trackUpload(line)
		if line.level == "DEBUG" && !m.config.Volume.Options.Has("debug") {
			return ""
		}
	case line.span == "" && strings.HasSuffix(line.message, "shutting down Mountpoint"):
		m.watchOnce.Do(func() { go m.watchWorkers() })
	case line.level == "WARN" || line.level == "ERROR":
		if kind, message := explainFailure(line, m.config.Volume.Options); message != "" {
			m.notify(kind, line.fields["name"], message)
		}
	}
	return text
}

func (m *mountpoint) trackUpload(line logLine) {
	m.uploadMu.Lock()
	defer m.uploadMu.Unlock()
	id := line.fields["id"]
	switch message := line.message; {
	case message == "new request":
		m.inFlight[id] = strings.TrimPrefix(line.fields["key"], m.config.Volume.Prefix)
	case strings.HasPrefix(message, "S3 request failed"):
		m.retrying = true
	case strings.HasPrefix(message, "S3 request finished") && !strings.Contains(message, `"AbortMultipartUpload"`):
		m.retrying = false
		m.progress++
	case strings.HasPrefix(message, "meta request result"), strings.Contains(message, "meta request finished"),
		strings.HasSuffix(message, "meta request failed"), strings.HasSuffix(message, "meta request canceled"):
		delete(m.inFlight, id)
	}
}

// storeRefusal names the store's answer in an engine's error without quoting the error, which names the file.
func storeRefusal(text string) string {
	for _, refusal := range []struct{ sign, meaning string }{
		{"InvalidAccessKeyId", "the store does not know the access key; correct the Secret"},
		{"access key ID you provided", "the store does not know the access key; correct the Secret"},
		{"SignatureDoesNotMatch", "the store rejects the secret key; correct the Secret"},
		{"ExpiredToken", "the session token has expired; renew the Secret"},
		{"Forbidden", deniedMeaning},
		{"AccessDenied", deniedMeaning},
		{"NoSuchBucket", "the bucket no longer exists; create it again"},
		{"bucket does not exist", "the bucket no longer exists; create it again"},
		{"QuotaExceeded", "the bucket's quota is used up; delete objects or raise the quota"},
		{"SlowDown", "the store is throttling requests; write less at once"},
		{"hrottled", "the store is throttling requests; write less at once"},
	} {
		if strings.Contains(text, refusal.sign) {
			return refusal.meaning
		}
	}
	return ""
}

const deniedMeaning = "the store denies access; let the volume's identity put and delete objects under its prefix"

func uploadFailure(text string) string {
	if meaning := storeRefusal(text); meaning != "" {
		return meaning
	}
	return "the store did not take it; check the store, and the engine's log with `kubectl mountpoint logs`"
}

func lostUpload(text string) (protocol.NoticeKind, string) {
	return protocol.UploadFailed, "a file was not stored although its close had succeeded: " + uploadFailure(text)
}
