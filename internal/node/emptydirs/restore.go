package emptydirs

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
)

// takeOver orders the earlier connection's directories for this one.
func (t *tracker) takeOver() {
	old := t.earlier
	t.earlier = nil
	old.next.Store(t)
	old.nudge()
	wait := repairWait
	select {
	case <-old.lookedLast:
		if old.alive {
			wait = moveWait
		}
	case <-time.After(lastLookWait):
	}
	t.patience <- wait

	last := old.published.Load()
	t.inboxLock.Lock()
	for _, name := range slices.Concat(last.Paths, last.Owed) {
		if _, newer := t.orders[string(name)]; !newer {
			t.orders[string(name)] = true
		}
	}
	t.inboxLock.Unlock()
	now := state{Source: t.source, Dir: t.published.Load().Dir, Owed: t.owed()}
	t.published.Store(&now)
	t.save(t, now)
	go func() {
		// The swap follows the restoring.
		select {
		case <-t.restored:
		case <-t.ended.Done():
		case <-time.After(wait):
		}
		select {
		case <-t.ended.Done():
		case <-time.After(overlap):
		}
		old.stop()
	}()
}

// order has the goroutine make or remove directories.
func (t *tracker) order(exist bool, names ...string) {
	t.inboxLock.Lock()
	defer t.inboxLock.Unlock()
	for _, name := range names {
		t.orders[name] = exist
		t.nudge()
	}
}

// obey carries out orders for about that long, children before their parents. One that the engine
// or the store fails stays.
func (t *tracker) obey(budget time.Duration) {
	t.inboxLock.Lock()
	orders := maps.Clone(t.orders)
	t.inboxLock.Unlock()
	deadline := time.Now().Add(budget)
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(orders))) {
		if time.Now().After(deadline) || t.ended.Err() != nil {
			t.nudge()
			return
		}
		var err error
		if orders[name] {
			_, err = t.adopt(handover.MakeDir(t.root, name))
		} else {
			err = removeDir(t.root, name)
		}
		if t.failed(err) {
			t.log.Info("Cannot restore a directory yet", "connection", t.source, "cause", err.Error())
			return
		}
		t.inboxLock.Lock()
		if t.orders[name] == orders[name] {
			delete(t.orders, name)
		}
		t.inboxLock.Unlock()
	}
}

// answers reports whether the engine lives. It waits for one that is frozen.
func (t *tracker) answers() bool { return unix.Fstatfs(t.root, &unix.Statfs_t{}) == nil }
