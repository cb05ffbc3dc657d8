package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/test/workload/data"
)

const (
	linesPerLog = 8
	// recentFiles is how far back a rename or a delete reaches, so that it meets stored and unsent files.
	recentFiles = 4
)

// editor is one thread of an edit-loop. No other touches its files.
type editor struct {
	*writer
	prefix string
	size   int64
	verbs  []data.Verb
	random *rand.Rand

	files, lines int
	// recent are the last files that were written, and are neither renamed nor deleted.
	recent []string
}

// editLoop writes, appends, renames and deletes from two threads until SIGTERM, and logs each
// data.Edit. It counts errors and goes on.
func editLoop(flags *flag.FlagSet) func(context.Context) error {
	w := newWriter(flags)
	prefix := flags.String("prefix", "file", "the start of each file's name")
	size := flags.Int64("size", 64<<10, "the size of each written file")
	verbs := flags.String("verbs", "write,write,append,rename,delete", "the edits to draw from")
	interval := flags.Duration("interval", time.Second, "each thread's mean pause between edits")
	seed := flags.Uint64("seed", 1, "the seed of the edits and pauses")
	return func(ctx context.Context) error {
		// The start time keeps a restarted container from writing a name twice.
		run := strconv.FormatInt(time.Now().UnixMilli(), 36)
		var counts tally
		var editors sync.WaitGroup
		for thread := range uint64(2) {
			e := &editor{writer: w, prefix: fmt.Sprintf("%s-%s-%d", *prefix, run, thread), size: *size, random: rand.New(rand.NewPCG(*seed, thread))}
			for verb := range strings.SplitSeq(*verbs, ",") {
				e.verbs = append(e.verbs, data.Verb(verb))
			}
			editors.Go(func() {
				for ctx.Err() == nil {
					counts.record(e.journal(e.next()))
					select {
					case <-time.After(time.Duration(2 * e.random.Float64() * float64(*interval))):
					case <-ctx.Done():
					}
				}
			})
		}
		editors.Wait()
		return nil
	}
}

func (e *editor) next() data.Edit {
	switch verb := e.verbs[e.random.IntN(len(e.verbs))]; {
	case verb == data.Append:
		name := fmt.Sprintf("%s-log-%d", e.prefix, e.lines/linesPerLog)
		e.lines++
		return data.Edit{Verb: verb, Name: name, Line: e.lines}
	case verb == data.Write || len(e.recent) == 0:
		e.files++
		return data.Edit{Verb: data.Write, Name: fmt.Sprintf("%s-%d", e.prefix, e.files), Size: e.size}
	default:
		i := e.random.IntN(len(e.recent))
		edit := data.Edit{Verb: verb, Name: e.recent[i]}
		e.recent = slices.Delete(e.recent, i, i+1)
		if verb == data.Rename {
			edit.To = edit.Name + "-renamed"
		}
		return edit
	}
}

// journal makes an edit, and logs it before and after.
func (e *editor) journal(edit data.Edit) error {
	log := json.NewEncoder(os.Stdout)
	edit.Began = time.Now()
	if err := log.Encode(edit); err != nil {
		return err
	}
	if err := e.apply(edit); err != nil {
		return err
	}
	if edit.Verb == data.Write {
		e.recent = append(e.recent[max(0, len(e.recent)-recentFiles+1):], edit.Name)
	}
	edit.Ended = time.Now()
	return log.Encode(edit)
}

func (e *editor) apply(edit data.Edit) error {
	path := filepath.Join(e.dir, edit.Name)
	switch edit.Verb {
	case data.Write:
		return e.write(edit.Name, edit.Size)
	case data.Rename:
		return os.Rename(path, filepath.Join(e.dir, edit.To))
	case data.Delete:
		return os.Remove(path)
	case data.Append:
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
		if err != nil {
			return err
		}
		_, err = file.WriteString(edit.Text())
		return errors.Join(err, file.Close())
	default:
		return fmt.Errorf("%q is not an edit", edit.Verb)
	}
}
