package rclone

import "context"

// Pause implements engine.Pauser.
func (r *rclone) Pause(ctx context.Context) error { return r.control.expire(ctx, r.listings.all()) }

// Resume implements engine.Pauser.
func (r *rclone) Resume() {
	// A file that is mounted by itself is never looked up.
	for _, dir := range r.listings.all() {
		go r.listings.settle(r.Lifetime(), dir)
	}
	if !needsTrace(r.Volume) {
		go func() { _ = r.control.endTrace(r.Lifetime()) }() // The trace only costs speed.
	}
}
