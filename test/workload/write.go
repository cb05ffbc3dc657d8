package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/test/workload/data"
)

// writer writes files with the content that data.Content gives, and logs a data.Ack for each.
type writer struct {
	dir   string
	fsync bool
	// halfway runs, if set, when half of a file has been written.
	halfway func(*os.File) error
}

func newWriter(flags *flag.FlagSet) *writer {
	w := &writer{}
	flags.StringVar(&w.dir, "dir", "/data", "the directory to write to")
	flags.BoolVar(&w.fsync, "fsync", false, "call fsync before closing each file")
	return w
}

// write closes the file on another thread than the one that opened it, as Go and Java programs
// often do. Mountpoint then finishes the upload in the background.
func (w *writer) write(name string, size int64) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	file, err := os.OpenFile(filepath.Join(w.dir, name), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return err
	}
	done := make(chan error)
	go func() { done <- errors.Join(w.fill(file, size), file.Close()) }()
	if err := <-done; err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(data.Ack{Name: name, Size: size, Synced: w.fsync})
}

func (w *writer) fill(file *os.File, size int64) error {
	content := data.Content(file.Name(), size)
	if _, err := io.CopyN(file, content, size/2); err != nil {
		return err
	}
	if w.halfway != nil {
		if err := w.halfway(file); err != nil {
			return err
		}
	}
	if _, err := io.Copy(file, content); err != nil {
		return err
	}
	if w.fsync {
		return file.Sync()
	}
	return nil
}

// writeAll writes each NAME=BYTES at the same time.
func (w *writer) writeAll(files []string) error {
	errs := make([]error, len(files))
	var writers sync.WaitGroup
	for i, file := range files {
		name, bytes, _ := strings.Cut(file, "=")
		size, err := strconv.ParseInt(bytes, 10, 64)
		if err != nil {
			errs[i] = fmt.Errorf("%q is not NAME=BYTES", file)
			continue
		}
		writers.Go(func() { errs[i] = w.write(name, size) })
	}
	writers.Wait()
	return errors.Join(errs...)
}

// write writes its arguments, each NAME=BYTES, from a thread each, and exits at once.
func write(flags *flag.FlagSet) func(context.Context) error {
	w := newWriter(flags)
	gate := flags.String("hold-until", "", "keep the files open, half written, until this path exists; PATH.waiting shows that one is")
	return func(context.Context) error {
		if *gate != "" {
			w.halfway = func(*os.File) error { return waitForPath(*gate) }
		}
		return w.writeAll(flags.Args())
	}
}

func waitForPath(path string) error {
	if err := os.WriteFile(path+".waiting", nil, 0o666); err != nil {
		return err
	}
	for {
		if _, err := os.Stat(path); !errors.Is(err, os.ErrNotExist) {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// forkWrite is write, but halfway through each file a child inherits it and exits.
func forkWrite(flags *flag.FlagSet) func(context.Context) error {
	w := newWriter(flags)
	w.halfway = func(file *os.File) error {
		child := exec.Command("true")
		child.ExtraFiles = []*os.File{file}
		return child.Run()
	}
	return func(context.Context) error { return w.writeAll(flags.Args()) }
}

// writeLoop writes new files from several threads until SIGTERM. It counts errors and goes on.
func writeLoop(flags *flag.FlagSet) func(context.Context) error {
	w := newWriter(flags)
	prefix := flags.String("prefix", "file", "the start of each file's name")
	size := flags.Int64("size", 64<<10, "the size of each file")
	threads := flags.Int("threads", 2, "how many files are written at a time")
	interval := flags.Duration("interval", 200*time.Millisecond, "each thread's pause between files")
	linger := flags.Duration("linger", 0, "how long to go on after SIGTERM")
	return func(ctx context.Context) error {
		writing, stop := context.WithCancel(context.Background())
		defer stop()
		context.AfterFunc(ctx, func() { time.AfterFunc(*linger, stop) })
		// The start time keeps a restarted container from writing a name twice.
		run := strconv.FormatInt(time.Now().UnixMilli(), 36)
		var counts tally
		var writers sync.WaitGroup
		for thread := range *threads {
			writers.Go(func() {
				for n := 0; writing.Err() == nil; n++ {
					counts.record(w.write(fmt.Sprintf("%s-%s-%d-%d", *prefix, run, thread, n), *size))
					select {
					case <-time.After(*interval):
					case <-writing.Done():
					}
				}
			})
		}
		writers.Wait()
		return nil
	}
}
