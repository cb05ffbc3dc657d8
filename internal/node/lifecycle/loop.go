package lifecycle

import (
	"bytes"
	"fmt"
	"time"
)

// Loop carries out the decisions for one mount. One goroutine owns it.
type Loop struct {
	World
	mount Mount
	// saved is the record as it is stored, and unsaved is why it lags behind the mount.
	saved   []byte
	unsaved error
}

// NewLoop takes over a mount, and undoes what an earlier plugin began and did not finish.
func NewLoop(world World, mount Mount) *Loop {
	l := &Loop{World: world, mount: mount.clone()}
	l.saved, l.unsaved = mount.record()
	d := &decision{Mount: l.mount, now: world.Clock.Now()}
	d.resume(func(path string) bool {
		bound, err := l.Kernel.Bound(path)
		l.logError(err, "Cannot check a target")
		return bound || err != nil
	})
	l.mount = d.Mount
	for _, action := range d.actions {
		action.perform(l)
	}
	return l
}

// Step decides and acts until no result is left to decide on. It never blocks. It returns when the
// next step is due, and whether there is nothing left to step for.
func (l *Loop) Step(events []Event) (wake time.Time, finished bool) {
	for {
		seen := l.Cluster.Observe()
		seen.Events = events
		decided := Decide(l.mount, seen, l.Clock.Now())
		if decided.Mount.state != l.mount.state {
			l.Log.Info("Entered a state", "state", decided.Mount.state)
		}
		l.mount, events = decided.Mount, nil

		// The record comes first, so that a plugin that dies in mid-action knows what to undo.
		l.save()
		l.Keeper.Show(decided.Summary)
		for _, action := range decided.Actions {
			if result := action.perform(l); result != nil {
				events = append(events, result)
			}
		}
		l.Mounters.Follow(decided.Summary.Pods)
		if len(events) > 0 || !l.Clock.Now().Before(decided.Wake) {
			continue
		}
		if seen.Object != nil {
			l.Cluster.Report(seen.Object, decided.Status)
		}
		if retry := l.Clock.Now().Add(time.Second); l.unsaved != nil && retry.Before(decided.Wake) {
			return retry, false
		}
		return decided.Wake, decided.Finished && l.unsaved == nil
	}
}

func (l *Loop) save() {
	record, err := l.mount.record()
	if err == nil && !bytes.Equal(record, l.saved) {
		err = l.Keeper.Save(record)
	}
	if l.unsaved = nil; err != nil {
		l.unsaved = fmt.Errorf("saving the mount's record: %w", err)
		l.logError(err, "Cannot save the mount's record")
		return
	}
	l.saved = record
}

func (l *Loop) logError(err error, message string) {
	if err != nil {
		l.Log.Error(err, message)
	}
}
