package volume

import (
	"slices"
	"strings"
)

// checkMountpoint tells of what mount-s3 refuses at its start. None of it is an error here, as the
// provisioner reads every volume as one of this engine, and an admin can bring another release of it.
func checkMountpoint(p *parser) error {
	v := p.volume
	if key, set := p.options.Get("sse-kms-key-id"); set && (!IsARN(key) || !strings.Contains(key, ":key")) {
		p.mistake(`mount option "sse-kms-key-id" is not the ARN of a key, and Mountpoint takes neither an id nor an alias; write it as arn:aws:kms:REGION:ACCOUNT:key/ID, or use the attribute engine: s3fs`)
	}
	if p.options.Has("memory-target") {
		p.warn(`mount option "memory-target" needs Mountpoint 1.24, and the driver's own image has 1.23, which refuses to start with it; remove it and set the attribute %s, which Mountpoint stays below`, attributeLimitsMemory)
	}
	if checksum, set := p.options.Get("upload-checksums"); set && !slices.Contains([]string{"crc32c", "crc64nvme", "off"}, checksum) {
		p.warn(`mount option "upload-checksums" is %q, with which Mountpoint 1.23 refuses to start; write crc32c, crc64nvme or off`, checksum)
	}
	for _, name := range []string{"dual-stack", "transfer-acceleration"} {
		if v.Endpoint != "" && p.options.Has(name) {
			p.mistake("mount option %q chooses one of Amazon S3's endpoints, so Mountpoint refuses it beside the endpoint %s; remove the option", name, v.Endpoint)
		}
	}
	return nil
}
