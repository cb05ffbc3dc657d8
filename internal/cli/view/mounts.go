package view

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// PodProblem returns the controller's word on why a mount has no working pod.
func PodProblem(mount *v1alpha1.S3Mount) problem.Problem {
	spec := &mount.Spec
	return problem.Read(cmp.Or(spec.ProblemReason, names.ReasonMountPodProblem), spec.Problem, spec.ProblemFix)
}

// Losses returns a problem for each of the mount's open losses, oldest first. Each fix has the
// command that marks that loss, and those before it, as seen.
func Losses(mount *v1alpha1.S3Mount, now time.Time) []problem.Problem {
	var problems []problem.Problem
	for _, loss := range mount.OpenLosses(now) {
		when := loss.Time.UTC().Format(time.RFC3339)
		lost := problem.New(names.ReasonUploadsLost, "at %s on node %s: %s", when, mount.Spec.NodeName, loss.Message)
		if len(loss.Files) > 0 {
			lost.Cause += fmt.Sprintf(" (files: %s)", strings.Join(loss.Files, ", "))
		}
		problems = append(problems, lost.WithFix(problem.Admin, "once the files are written again or given up, mark the loss as seen: kubectl annotate s3mount %s %s=%s --overwrite",
			mount.Name, v1alpha1.AnnotationLossesSeen, when))
	}
	return problems
}
