package volume

import (
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

const (
	// AttributeCountUsage says whether the controller counts what the volume holds.
	AttributeCountUsage = "countUsage"
	// AttributeEnforceSize set to "true" has writes refused while the volume holds more than its capacity.
	AttributeEnforceSize = "enforceSize"
)

// AnnotationUsage on a PersistentVolume holds a UsageRecord as JSON.
const AnnotationUsage = names.Prefix + "usage"

// UsageRecord is what a volume holds, and how fresh that is.
type UsageRecord struct {
	v1alpha1.VolumeUsage
	// CountedAt is the start of a count that gave these figures, and zero if none has succeeded.
	CountedAt time.Time `json:"countedAt,omitzero"`
}

// UsageOf returns the usage that is recorded on a PersistentVolume, or nil.
func UsageOf(pv *corev1.PersistentVolume) *UsageRecord {
	var usage *UsageRecord
	if json.Unmarshal([]byte(pv.Annotations[AnnotationUsage]), &usage) != nil || usage == nil || usage.Bytes < 0 || usage.Objects < 0 {
		return nil
	}
	return usage
}

// UsageProblem says why a volume refuses writes, or has no fresh figure. Otherwise it is the zero value.
func UsageProblem(usage *UsageRecord) problem.Problem {
	switch {
	case usage.Problem != "":
		return problem.Read(names.ReasonUsageUnknown, "the volume could not be counted, so it has no fresh figures and refuses no write: "+usage.Problem, "")
	case usage.Full:
		return problem.New(names.ReasonVolumeFull, "the volume refuses writes, as it holds %s and its capacity is %s", FormatBytes(usage.Bytes), FormatBytes(usage.Capacity)).
			WithFix(problem.User, "delete files, or expand the claim")
	}
	return problem.Problem{}
}

func (p *parser) countUsage() error {
	enforced, err := p.boolean(AttributeEnforceSize, false)
	if err != nil || !enforced && p.attributes[AttributeCountUsage] == "" {
		return err
	}
	counted, err := p.boolean(AttributeCountUsage, true)
	if err == nil && enforced && !counted {
		return fmt.Errorf(`attribute %q needs the volume to be counted; remove the attribute %s: "false"`, AttributeEnforceSize, AttributeCountUsage)
	}
	p.volume.CountUsage, p.volume.EnforceSize = &counted, enforced && !p.volume.ReadOnly
	return err
}

// checkEnforceSize refuses a volume whose writes could not be refused without a loss.
func (p *parser) checkEnforceSize() error {
	v, engine := p.volume, Traits(p.volume.Engine)
	if !v.EnforceSize {
		return nil
	}
	guarded, err := p.boolean(AttributeStoreGuard, true)
	switch {
	case err != nil:
		return err
	case engine.QueuesWrites:
		return fmt.Errorf("the %s engine cannot honour attribute %q, as it uploads a file only after its close has succeeded; use the attribute engine: s3fs or engine: mountpoint, or remove %[2]q",
			engine.Name, AttributeEnforceSize)
	case !engine.NeedsGuard:
		return nil
	case !guarded:
		return fmt.Errorf(`attribute %q needs the store guard, which refuses the writes; remove the attribute %s: "false"`, AttributeEnforceSize, AttributeStoreGuard)
	case p.options.Has("bind"):
		return fmt.Errorf(`attribute %q cannot work with the mount option "bind", as the engine reaches the store guard on loopback; remove one of them`, AttributeEnforceSize)
	case v.OnAWS() && p.options.Has("incremental-upload"):
		return fmt.Errorf(`attribute %q cannot work with the mount option "incremental-upload", whose appends can come after a file's close; remove one of them`, AttributeEnforceSize)
	}
	return nil
}
