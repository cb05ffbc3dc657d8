package lifecycle

import (
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// quietPeriod separates the two idle readings that show that no close is still on its way to the engine.
const quietPeriod = 25 * time.Millisecond

// survey is the questioning of a mounter about its uploads.
type survey struct {
	// number is the question that has no answer yet, or zero. It was first put at asked, and last at repeated.
	number          uint64
	asked, repeated time.Time
	// answer is the last one, and answerAsked is when its question was first put.
	answer      protocol.Uploads
	answerAsked time.Time
}

// answers reports whether the last answer was read at or after the given time. An older one says nothing of later writes.
func (s *survey) answers(since time.Time) bool {
	return !s.answerAsked.IsZero() && !s.answerAsked.Before(since)
}

// uploadsSince returns what the mounter has said since the given time. No answer is not "none".
func (s *survey) uploadsSince(since time.Time) protocol.Verdict {
	if !s.answers(since) {
		return protocol.UploadsUnknown
	}
	return s.answer.Verdict()
}

// pace is the time between readings. It grows as the wait that began at the given time goes on.
func (d *decision) pace(began time.Time) time.Duration {
	return min(max(d.now.Sub(began)/10, quietPeriod), 500*time.Millisecond)
}

// ask keeps a question to p's mounter under way.
func (d *decision) ask(p *pod, began time.Time) {
	s := &p.survey
	switch {
	case !p.reachable():
		return
	case s.number == 0 && d.await(s.asked.Add(d.pace(began))):
		s.number, s.asked = uint64(d.now.UnixNano()), d.now
	case s.number == 0 || !d.await(s.repeated.Add(time.Second)):
		return
	}
	s.repeated = d.now
	d.await(s.repeated.Add(time.Second))
	d.do(send{p.session, protocol.Request{Ask: s.number}})
}

// hear takes the answer from a mounter's report, if it has one.
func (d *decision) hear(s *survey, uploads protocol.Uploads) {
	if s.number == 0 || uploads.Asked != s.number {
		return
	}
	// An engine that keeps crashing sends the same bytes again and again.
	if uploads.Progress != s.answer.Progress && d.drainCrashes < maxDrainCrashes || uploads.Pending < s.answer.Pending {
		d.progressed = d.now
	}
	s.number, s.answer, s.answerAsked = 0, uploads, s.asked
}
