package mountpoint

import (
	"regexp"
	"strconv"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// metricsTarget starts each line that --log-metrics adds. Every 5 s there is one for each metric that has changed:
//
//	s3.request_errors[s3_request=HeadObject,http_status=403]: 2 (n=2)
//	s3.request_first_byte_latency(μs)[s3_request=GetObject]: n=297: min=28032 p10=30335 p50=31103 avg=34982.57 ...
const metricsTarget = "mountpoint_s3_fs::metrics"

var metricLine = regexp.MustCompile(
	`^([\w.]+)(?:\(\S+\))?(?:\[(?:s3_request|type)=(\w+)(?:,http_status=(-?\d+))?\])?: (?:n=)?(\d+)(?: \(n=(\d+)\)|: .* avg=([\d.]+) .*)?$`)

// operations leaves out "Unknown", under which mount-s3 counts the requests that it cancels before they are sent.
var operations = map[string]protocol.Operation{
	"GetObject": protocol.Get, "HeadObject": protocol.Head, "GetObjectAttributes": protocol.Head,
	"ListObjectsV2": protocol.List, "ListParts": protocol.List,
	"PutObject": protocol.Put, "CreateMultipartUpload": protocol.Put, "UploadPart": protocol.Put, "CompleteMultipartUpload": protocol.Put,
	"CopyObject": protocol.Put, "UploadPartCopy": protocol.Put, "RenameObject": protocol.Put,
	"DeleteObject": protocol.Delete, "AbortMultipartUpload": protocol.Delete,
}

// usageOf reads the message of a line of metrics. It is false for a metric that is not passed on.
func usageOf(message string) (protocol.Usage, bool) {
	match := metricLine.FindStringSubmatch(message)
	if match == nil {
		return protocol.Usage{}, false
	}
	name, kind := match[1], match[2]
	status, _ := strconv.Atoi(match[3])
	count, _ := strconv.ParseUint(match[4], 10, 64)
	steps, _ := strconv.ParseUint(match[5], 10, 64)
	mean, _ := strconv.ParseFloat(match[6], 64)
	calls := func(calls protocol.Calls) (protocol.Usage, bool) {
		operation, known := operations[kind]
		return protocol.Usage{Calls: map[protocol.Operation]protocol.Calls{operation: calls}}, known
	}
	switch {
	case name == "s3.request_count":
		return calls(protocol.Calls{Requests: count})
	case name == "s3.request_errors" && protocol.IsError(status):
		return calls(protocol.Calls{Errors: count})
	case name == "s3.request_first_byte_latency":
		return calls(protocol.Calls{Answers: count, Wait: time.Duration(mean * float64(count) * float64(time.Microsecond))})
	case name == "s3.client.total_bytes" && kind == "read":
		return protocol.Usage{Received: count}, true
	case name == "fuse.total_bytes" && kind == "write":
		return protocol.Usage{Sent: count}, true // mount-s3 sends all that is written, and has no count nearer the store.
	case name == "fuse.total_bytes" && kind == "read":
		return protocol.Usage{Reads: max(steps, 1)}, true
	case name == "fuse.cache_hit":
		return protocol.Usage{CacheHits: count}, true
	}
	return protocol.Usage{}, false
}

// readMetric counts a line of metrics. It is shown only to those who have asked for such lines.
func (m *mountpoint) readMetric(text, message string) string {
	if usage, counted := usageOf(message); counted {
		m.Count(usage)
	}
	if m.Volume.Options.Has("log-metrics") || m.Volume.Options.Has("debug") {
		return text
	}
	return ""
}
