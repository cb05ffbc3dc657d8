package main

import (
	"encoding/json"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/test/workload/data"
)

// tally counts attempts, and keeps the counts in a file that tests read.
type tally struct {
	mutex   sync.Mutex
	stats   data.Stats
	failing bool
	saved   time.Time
}

func (t *tally) record(err error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	now, changed := time.Now(), t.failing != (err != nil)
	if err != nil {
		t.stats.Errors++
		t.stats.LastError = err.Error()
		if changed {
			fmt.Fprintln(os.Stderr, "failing:", err)
		}
	} else {
		if t.stats.Good > 0 {
			t.stats.LongestGap = max(t.stats.LongestGap, now.Sub(t.stats.LastGood))
		}
		t.stats.Good++
		t.stats.LastGood = now
		if changed {
			t.stats.Recovered = now
			fmt.Fprintln(os.Stderr, "recovered")
		}
	}
	t.failing = err != nil
	if changed || now.Sub(t.saved) > 100*time.Millisecond {
		t.saved = now
		if err := t.save(); err != nil {
			fmt.Fprintln(os.Stderr, "cannot save the counts:", err)
		}
	}
}

func (t *tally) save() error {
	text, err := json.Marshal(t.stats)
	if err != nil {
		return err
	}
	if err := os.WriteFile(data.StatsFile+".new", text, 0o644); err != nil {
		return err
	}
	return os.Rename(data.StatsFile+".new", data.StatsFile)
}
