// Package emptydirs keeps the directories that exist only in an engine's memory.
//
// S3 has no directories, so one that a pod has made is unknown to the next engine until a file in
// it is stored. A Keeper learns of these while a connection is well, and makes them again on the
// next. It also makes a subPath's directory again when that vanishes with its last file.
//
// Every call that can reach an engine runs on a goroutine that nothing waits for without a bound.
package emptydirs

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"sync"
	"time"

	"github.com/go-logr/logr"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	// lastLookWait bounds the wait for the old connection's latest directories.
	lastLookWait = 100 * time.Millisecond
	// A repair waits repairWait for the directories to be made, and a move, during which the old
	// engine serves, moveWait. The rest are made afterwards.
	repairWait = 200 * time.Millisecond
	moveWait   = 5 * time.Second
)

// Keeper keeps the directories of one writable mount.
type Keeper struct {
	watcher   *Watcher
	stateFile string
	// stored is true for an engine that stores its directories itself, which leaves only subPaths to watch.
	stored   bool
	sweepNow func()
	log      logr.Logger

	lock    sync.Mutex
	current *tracker
	closed  bool
}

// state is what a Keeper knows of one connection. It is the content of the state file.
type state struct {
	Source handover.Source `json:"source"`
	// Dir is where the plugin has mounted the connection.
	Dir string `json:"dir"`
	// Paths are the directories that only its engine knows, and Owed those yet to be made on it.
	// They are bytes, as a name need not be UTF-8.
	Paths [][]byte `json:"paths,omitempty"`
	Owed  [][]byte `json:"owed,omitempty"`
	// Node is the highest FUSE node id seen.
	Node uint64 `json:"node,omitempty"`
}

// Keep returns a Keeper, which carries on from stateFile if there is one. It calls sweepNow when a
// subPath has a new directory, to which it must be bound.
func (w *Watcher) Keep(stateFile string, engine v1alpha1.Engine, sweepNow func(), log logr.Logger) *Keeper {
	k := &Keeper{watcher: w, stateFile: stateFile, stored: volume.Traits(engine).StoresDirectories, sweepNow: sweepNow, log: log}
	var saved state
	text, err := os.ReadFile(stateFile) //nolint:gosec // The file is the plugin's own.
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	if err == nil {
		k.current = newTracker(k, saved)
		go k.current.run()
	} else if !errors.Is(err, fs.ErrNotExist) {
		log.Error(err, "Cannot read the record of empty directories")
	}
	return k
}

// Follow turns to the connection mounted at dir, unless it has that or a later one already. It
// makes the earlier connection's directories there, so call it before workloads get the new one.
// It waits only if there is an earlier connection.
func (k *Keeper) Follow(source handover.Source, dir string) {
	k.lock.Lock()
	old := k.current
	if k.closed || old != nil && (old.source == source || old.source.Replaces(source)) {
		k.lock.Unlock()
		return
	}
	next := newTracker(k, state{Source: source, Dir: dir})
	next.earlier = old
	k.current = next
	k.lock.Unlock()
	go next.run()
	if old != nil {
		select {
		case <-next.restored:
		case <-time.After(<-next.patience):
		}
	}
}

// Close stops the Keeper and erases its state file. It does not wait for an engine.
func (k *Keeper) Close() error {
	k.lock.Lock()
	defer k.lock.Unlock()
	if k.closed = true; k.current != nil {
		k.current.stop()
	}
	if err := os.Remove(k.stateFile); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// save writes the state of t, if that is still the current tracker.
func (k *Keeper) save(t *tracker, s state) {
	k.lock.Lock()
	defer k.lock.Unlock()
	if k.closed || k.current != t {
		return
	}
	text, err := json.Marshal(s)
	if err == nil {
		err = os.WriteFile(k.stateFile+".new", text, 0o600)
	}
	if err == nil {
		err = os.Rename(k.stateFile+".new", k.stateFile)
	}
	if err != nil {
		k.log.Error(err, "Cannot save the record of empty directories")
	}
}
