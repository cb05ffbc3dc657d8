package explain

import (
	"slices"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// checkUploads blames the gravest trouble with the volume's written files. It may come from a pod that has gone.
func (q *inquiry) checkUploads() finding {
	if troubles := q.uploadTroubles(); len(troubles) > 0 {
		return brokenBy(troubles[0], fixAskStatus)
	}
	if err := q.evidence.Mounts.Err; err != nil && q.pod == nil && q.bound() {
		return unseen(err)
	}
	return finding{}
}

// noteUploads notes the troubles that are not the chain's cause, so that nothing hides a loss.
func (q *inquiry) noteUploads() {
	for _, trouble := range q.uploadTroubles() {
		if trouble.Cause != q.chain.Cause {
			q.note("%s", trouble)
		}
	}
}

// uploadTroubles returns the uploads that are held, and then the losses, the latest of each mount first.
// A claim's are those of every node. An inline volume is its pod's own.
func (q *inquiry) uploadTroubles() []problem.Problem {
	var held, lost []problem.Problem
	mounts := q.Mounts
	if own := q.Mount.Value; q.Volume.CSI != nil && own != nil {
		mounts = append(mounts, own)
	}
	for _, mount := range mounts {
		if mount.Status.Reason == names.ReasonUploadsPending {
			held = append(held, statusProblem(&mount.Status))
		}
		lost = append(lost, view.Losses(mount, q.now)...)
	}
	for _, event := range q.LossEvents {
		// A pod that is still there has its events in its own chain.
		gone := !slices.ContainsFunc(q.evidence.Workloads, func(w *Workload) bool { return w.Pod.UID == event.InvolvedObject.UID })
		if gone && subjectOf(event, q.sourceName()) == q.sourceName() {
			told := eventProblem(event)
			told.Cause = "pod " + event.InvolvedObject.Name + " was told " + q.ago(view.EventTime(&event)) + ": " + told.Cause
			lost = append(lost, told)
		}
	}
	slices.Reverse(lost)
	return append(held, lost...)
}
