package handover

import "sync"

// Staged are replacements that are built, and not yet in their places. Putting them there needs no
// answer from the new connection's engine.
type Staged struct {
	// Source is the connection that they show.
	Source Source

	mu     sync.Mutex
	swaps  []stagedSwap
	closed bool
}

type stagedSwap struct {
	tree int
	swap func() error
}

// Stage does what Sweep does, but leaves each earlier connection in its place until Commit.
func (h *Host) Stage(snapshot *Snapshot, plan Plan) *Staged {
	staged := &Staged{Source: plan.Current}
	(&sweep{Plan: plan, host: h, snapshot: snapshot, staged: staged}).run()
	return staged
}

// add takes over tree.
func (s *Staged) add(tree int, swap func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		closeFD(tree)
		return
	}
	s.swaps = append(s.swaps, stagedSwap{tree, swap})
}

func (s *Staged) take() []stagedSwap {
	s.mu.Lock()
	defer s.mu.Unlock()
	swaps := s.swaps
	s.swaps, s.closed = nil, true
	return swaps
}

// Commit puts the replacements in their places. The next Sweep finds any place at which that fails.
func (s *Staged) Commit() {
	for _, staged := range s.take() {
		_ = staged.swap()
		closeFD(staged.tree)
	}
}

// Discard drops the replacements. There may be no Staged.
func (s *Staged) Discard() {
	if s != nil {
		for _, staged := range s.take() {
			closeFD(staged.tree)
		}
	}
}
