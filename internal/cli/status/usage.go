package status

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/term"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// Usage is what a bound volume holds.
type Usage struct {
	Claim  string `json:"claim"`
	Volume string `json:"volume"`
	volume.UsageRecord
	age time.Duration
}

func (r *Overview) addUsage(s *Snapshot, namespace string) {
	for _, pv := range s.Volumes {
		usage, claim := volume.UsageOf(&pv), pv.Spec.ClaimRef
		if usage == nil || claim == nil || pv.Status.Phase != corev1.VolumeBound || cmp.Or(namespace, claim.Namespace) != claim.Namespace {
			continue
		}
		entry := Usage{Claim: claim.Namespace + "/" + claim.Name, Volume: pv.Name, UsageRecord: *usage, age: s.Time.Sub(usage.CountedAt)}
		r.Usage = append(r.Usage, entry)
		// The driver works as it should in both cases.
		if trouble := volume.UsageProblem(usage); trouble.Cause != "" {
			r.Warnings = append(r.Warnings, Finding{"persistentvolumeclaim/" + entry.Claim, trouble.Error(), trouble})
		}
	}
	slices.SortFunc(r.Usage, func(a, b Usage) int { return cmp.Compare(a.Claim, b.Claim) })
	wrongFirst(r.Usage, Usage.fine)
}

func (u Usage) fine() bool { return !u.Full && u.Problem == "" }

func (r *Overview) printUsage(page *term.Page) {
	table(page, r.Usage, term.Cells("CLAIM", "USED", "CAPACITY", "OBJECTS", "AGE", "VOLUME"), func(u Usage) []term.Cell {
		used, objects, age := "<unknown>", "<unknown>", "<unknown>"
		if !u.CountedAt.IsZero() {
			used, objects, age = volume.FormatBytes(u.Bytes), strconv.FormatInt(u.Objects, 10), duration.HumanDuration(max(u.age, 0))
		}
		return append([]term.Cell{{Text: u.Claim}, judged(used, u.fine())}, term.Cells(volume.FormatBytes(u.Capacity), objects, age, u.Volume)...)
	})
}
