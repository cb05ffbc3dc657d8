package emptydirs

import (
	"context"
	"maps"
	"math/bits"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
)

const (
	tick = time.Second
	// A replaced connection is followed for overlap more, every overlapTick: workloads use it until the swap.
	overlap     = 2 * time.Second
	overlapTick = 50 * time.Millisecond
	// failurePause is how long the engine is left alone after it has failed. Its last pod's uploads
	// count as done only while it has no request waiting.
	failurePause = 10 * time.Second
	// turn is how long one pass may spend on questions that can wait.
	turn = 50 * time.Millisecond
)

// tracker follows one connection, on one goroutine.
type tracker struct {
	*Keeper
	source handover.Source
	ended  context.Context
	stop   context.CancelFunc
	// earlier is the tracker to take over from.
	earlier *tracker
	// patience says how long Follow should wait for restored.
	patience chan time.Duration
	restored chan struct{}

	// published is the state after the last pass, which is there even if the goroutine is stuck.
	published atomic.Pointer[state]
	// next takes over. The pass that first sees it closes lookedLast, after it has set alive.
	next       atomic.Pointer[tracker]
	lookedLast chan struct{}
	alive      bool

	wake      chan struct{}
	inboxLock sync.Mutex
	events    map[event]bool
	// orders are the directories to make (true) or remove (false) on this connection.
	orders map[string]bool

	// The rest belongs to the goroutine.
	root     int
	rootTime time.Time
	// dirs are keyed by FUSE node id. All ids up to scanned have been tried, and newest is the highest known to exist.
	dirs            map[uint64]*directory
	scanned, newest uint64
	// notBefore is when the engine may be asked again.
	notBefore time.Time
	subPaths  subPathState
	warned    bool
}

// event is what inotify told of a watched directory. Only a new directory's has a name.
type event struct {
	watch int
	mask  uint32
	name  string
}

func newTracker(k *Keeper, from state) *tracker {
	t := &tracker{
		Keeper: k, source: from.Source, patience: make(chan time.Duration, 1), restored: make(chan struct{}),
		lookedLast: make(chan struct{}), wake: make(chan struct{}, 1), events: map[event]bool{}, orders: map[string]bool{},
		dirs: map[uint64]*directory{}, scanned: max(from.Node, 1),
	}
	t.ended, t.stop = context.WithCancel(context.Background())
	t.published.Store(&from)
	for _, name := range from.Owed {
		t.orders[string(name)] = true
	}
	return t
}

func (t *tracker) notify(watch int, mask uint32, name []byte) {
	e := event{watch: watch, mask: mask}
	if mask == unix.IN_CREATE|unix.IN_ISDIR {
		e.name = string(name)
	}
	t.inboxLock.Lock()
	defer t.inboxLock.Unlock()
	if len(t.events) < 4*maxDirs { // The goroutine may be stuck.
		t.events[e] = true
	}
	if mask != unix.IN_CREATE && mask != unix.IN_CLOSE_WRITE { // A written file can wait for the tick.
		t.nudge()
	}
}

func (t *tracker) nudge() {
	select {
	case t.wake <- struct{}{}:
	default:
	}
}

func (t *tracker) run() {
	if t.earlier != nil {
		t.takeOver()
	}
	for {
		err := t.open()
		if err == nil {
			break
		}
		t.log.V(1).Info("Cannot follow a connection's directories", "connection", t.source, "cause", err.Error())
		select {
		case <-t.ended.Done():
			return
		case <-t.wake:
			if t.next.Load() != nil {
				close(t.lookedLast)
				return
			}
		case <-time.After(failurePause):
		}
	}
	defer t.release()
	t.obey(moveWait)
	close(t.restored)

	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ticks, reach, replaced := uint(1), uint64(nearReach), false; t.ended.Err() == nil; {
		last := !replaced && t.next.Load() != nil
		t.readEvents()
		t.scan(reach)
		t.publish()
		if last {
			replaced = true
			t.scan(lastReach)
			t.publish()
			t.alive = t.answers()
			close(t.lookedLast)
			ticker.Reset(overlapTick)
		}
		if !replaced && time.Now().After(t.notBefore) {
			t.obey(turn)
			t.keepSubPaths()
			t.check()
			t.publish()
		}
		reach = nearReach
		select {
		case <-t.ended.Done():
		case <-t.wake:
		case <-ticker.C:
			// Each doubling of the reach comes half as often.
			ticks++
			reach = min(uint64(nearReach)<<bits.TrailingZeros(ticks), farReach)
		}
	}
}

// open opens the root, and the directories that an earlier plugin knew on this connection.
func (t *tracker) open() (err error) {
	saved := t.published.Load()
	if t.root, err = openRoot(saved.Dir); err != nil {
		return err
	}
	top, err := attributesOf(t.root, unix.AT_STATX_FORCE_SYNC)
	t.rootTime = top.modified
	for _, name := range append([][]byte{[]byte(".")}, saved.Paths...) {
		if err == nil {
			if _, failure := t.adopt(handover.OpenPath(t.root, string(name))); !answered(failure) {
				err = failure
			}
		}
	}
	if err != nil {
		t.release()
	}
	return err
}

func (t *tracker) release() {
	for node := range t.dirs {
		t.drop(node)
	}
	closeFD(t.root)
}

// publish makes known what must be made on the next connection. Once there is one, it passes each change on.
func (t *tracker) publish() {
	removed := t.refresh()
	before := t.published.Load()
	now := state{Source: t.source, Dir: before.Dir, Paths: t.kept(), Owed: t.owed(), Node: t.scanned}
	if !reflect.DeepEqual(*before, now) {
		t.published.Store(&now)
		t.save(t, now)
	}
	if next := t.next.Load(); next != nil {
		next.order(false, removed...)
		for _, name := range now.Paths {
			if !slices.ContainsFunc(before.Paths, func(known []byte) bool { return slices.Equal(known, name) }) {
				next.order(true, string(name))
			}
		}
	}
}

func (t *tracker) owed() (owed [][]byte) {
	t.inboxLock.Lock()
	defer t.inboxLock.Unlock()
	for _, name := range slices.Sorted(maps.Keys(t.orders)) {
		if t.orders[name] {
			owed = append(owed, []byte(name))
		}
	}
	return owed
}

// failed reports whether err is a failure of the engine or the store, and then leaves them alone for a while.
func (t *tracker) failed(err error) bool {
	if answered(err) {
		return false
	}
	t.notBefore = time.Now().Add(failurePause)
	return true
}
