package checkstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
)

// DefaultTimeout is the time for the checks. With what follows them, a run takes less than a minute.
const DefaultTimeout = 30 * time.Second

// run is one visit to a store.
type run struct {
	*Target
	// stop ends when no new request is to start.
	stop    context.Context
	scratch *store.Scratch
	// worked is the Config with which the bucket was reached.
	worked store.Config
}

// probe is one check. Its error is that of a request which should have worked.
type probe struct {
	name string
	try  func(context.Context) (Check, error)
}

// Run checks the store for at most timeout, or until ctx ends. In either case it then removes what it has written.
func Run(ctx context.Context, target *Target, timeout time.Duration) *Report {
	stop, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the checks took longer than %s; give them more with --timeout", timeout))
	defer cancel()
	// Requests that are under way get a while to end, so that none lands after the clean-up.
	patience := max(timeout, DefaultTimeout)
	work, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(stop, func() { time.AfterFunc(patience/6, abandon) })()

	r := &run{Target: target, stop: stop}
	report := &Report{Endpoint: target.config.Endpoint, Bucket: target.config.Bucket, Checks: r.connect(stop), Notes: target.notes}
	if r.scratch != nil {
		report.Prefix = r.scratch.Prefix
		checks := r.tryAll(work)
		tidy, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience*2/3)
		defer cancel()
		checks = append(checks, r.cleanUp(tidy))
		report.Checks = append(report.Checks, checks...)
		if passed(checks) {
			report.StorageClass = r.workingClass()
			report.Notes = append(report.Notes, target.setUp...)
		}
	}
	report.conclude(fmt.Sprintf("The bucket %s at %s", report.Bucket, r.peer()))
	return report
}

func (r *run) peer() string { return cmp.Or(r.config.Endpoint, "Amazon S3") }

func (r *run) tryAll(ctx context.Context) []Check {
	var checks []Check
	// Nothing more is written to a store from which it could not be removed.
	for _, p := range []probe{{"retention", r.retention}, {"write and delete", r.writeAndDelete}} {
		if checks = append(checks, r.attempt(ctx, p)); !passed(checks) {
			return checks
		}
	}
	probes := slices.Concat([]probe{
		{"read", r.read}, {"list", r.list}, {"multipart", r.multipart}, {"reclaim", r.reclaim},
		{"Content-MD5", r.contentMD5}, {"trailing checksum", r.trailingChecksum}, {"empty part", r.emptyPart}, {"copy", r.copy},
	}, r.conditions(), []probe{{"rename", r.rename}, {"append", r.append}, {checkSTS, r.sts}})
	if r.mounts != nil {
		probes = append(probes, probe{"mount keys", r.mountKeys})
	}
	found := make([]Check, len(probes))
	var all sync.WaitGroup
	for i, p := range probes {
		all.Go(func() { found[i] = r.attempt(ctx, p) })
	}
	all.Wait()
	return append(checks, found...)
}

func (r *run) attempt(ctx context.Context, p probe) Check {
	check, err := p.try(ctx)
	if err != nil {
		check = r.blame(err)
	}
	check.Name = p.name
	return check
}

// blame judges an error. An outage does not tell whether the store can do what was asked.
func (r *run) blame(err error) Check {
	_, isRequest := errors.AsType[*store.Error](err)
	switch {
	case r.stop.Err() != nil && !store.Refused(err):
		return r.unfinished()
	case isRequest && !refused(err):
		return r.worded(Unknown, err)
	}
	return r.worded(Failed, err)
}

// refused reports whether the store will not do what was asked, however often it is asked.
func refused(err error) bool { return store.Refused(err) && status(err) != http.StatusTooManyRequests }

func status(err error) int {
	if failure, ok := errors.AsType[*store.Error](err); ok {
		return failure.Status
	}
	return 0
}

func code(err error) string {
	if failure, ok := errors.AsType[*store.Error](err); ok {
		return failure.Code
	}
	return ""
}

// orWithPrefix adds to the fix for a request that a policy may deny only because of where it goes.
func (r *run) orWithPrefix(check Check, err error) Check {
	if code(err) == "AccessDenied" && r.parent == "" {
		check.Fix += "; if they are limited to a directory, name it with --prefix"
	}
	return check
}

func (r *run) unfinished() Check {
	if errors.Is(r.stop.Err(), context.Canceled) {
		return Check{Result: Unknown, Detail: "the run was interrupted"}
	}
	return r.worded(Unknown, context.Cause(r.stop))
}

// worded gives an error's cause and fix, without any key that the store has repeated.
func (r *run) worded(result Result, err error) Check {
	p := problem.Read("", err.Error(), "")
	if failure, ok := errors.AsType[*store.Error](err); ok {
		p.Cause, p.Fix = failure.Operation+": "+failure.Cause, failure.Fix
	}
	// Unlike a controller, this command does not come back by itself.
	noRetry := strings.NewReplacer("; it is tried again", "", "it is tried again;", "run the check again;")
	return Check{Result: result, Detail: r.secrets.hide(noRetry.Replace(p.Cause)), Fix: r.secrets.hide(noRetry.Replace(p.Fix))}
}

// refusal is the store's short name for why it did not do something.
func (r *run) refusal(err error) string {
	return cmp.Or(r.secrets.hide(fmt.Sprintf("%.64s", code(err))), "no reason given")
}

func (r *run) retention(ctx context.Context) (Check, error) {
	switch keeping, err := r.scratch.Keeping(ctx); {
	case err != nil:
		return Check{}, err
	case keeping.Locked:
		return fails("object lock retains each new object, so a reclaim could not delete it, and nothing was written",
			"use a bucket without a default retention"), nil
	case keeping.Versions:
		return works("versioning keeps old versions, which a reclaim deletes too"), nil
	}
	return works("neither versioning nor a default retention is seen"), nil
}

func (r *run) cleanUp(ctx context.Context) Check {
	place := "s3://" + r.config.Bucket + "/" + r.scratch.Prefix
	check := works("nothing was written")
	if r.scratch.Wrote() {
		check = works("nothing is left under " + place)
		if err := r.scratch.Remove(ctx); err != nil {
			check = fails("something may be left under "+place+": "+r.worded(Failed, err).Detail,
				"delete that prefix by hand, with its old versions and unfinished uploads")
		} else if r.scratch.Unanswered() {
			check = limits("nothing is listed under "+place+", but a write got no answer, and the store may yet carry it out", "look under that prefix later")
		}
	}
	check.Name = "clean-up"
	return check
}

func works(detail string) Check       { return Check{Result: OK, Detail: detail} }
func limits(detail, fix string) Check { return Check{Result: Limited, Detail: detail, Fix: fix} }
func fails(detail, fix string) Check  { return Check{Result: Failed, Detail: detail, Fix: fix} }
