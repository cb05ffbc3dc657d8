package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/test/workload/data"
)

const (
	tensorSize  = 16 << 20
	loadThreads = 8
)

// load reads a model or a data set, prints a data.Load as JSON, and waits for SIGTERM unless told not to.
func load(flags *flag.FlagSet) func(context.Context) error {
	how := flags.String("how", "mapped", "mapped, ordered, or small for the files of a directory")
	path := flags.String("path", "/data/model", "the file or directory to read")
	stay := flags.Bool("stay", true, "wait for SIGTERM afterwards")
	return func(ctx context.Context) error {
		read := map[string]func(string) (int64, error){"mapped": loadMapped, "ordered": loadOrdered, "small": loadSmall}[*how]
		if read == nil {
			return fmt.Errorf("-how is %q; use mapped, ordered or small", *how)
		}
		began := time.Now()
		size, err := read(*path)
		if err != nil {
			return err
		}
		if err := json.NewEncoder(os.Stdout).Encode(data.Load{Began: began, Ended: time.Now(), Bytes: size}); err != nil {
			return err
		}
		if *stay {
			<-ctx.Done()
		}
		return nil
	}
}

// loadMapped reads as PyTorch reads safetensors: it maps the file, and copies tensors out in a
// shuffled order, each on several threads.
func loadMapped(path string) (int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return 0, err
	}
	mapped, err := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return 0, err
	}
	// A thread that waits for a page keeps its processor from Go's scheduler.
	runtime.GOMAXPROCS(loadThreads + 1)
	tensors := slices.Collect(slices.Chunk(mapped, tensorSize))
	rand.New(rand.NewPCG(1, 1)).Shuffle(len(tensors), func(i, j int) { tensors[i], tensors[j] = tensors[j], tensors[i] })
	device := make([]byte, tensorSize)
	for _, tensor := range tensors {
		var threads sync.WaitGroup
		const share = tensorSize / loadThreads
		for at := 0; at < len(tensor); at += share {
			threads.Go(func() { copy(device[at:at+share], tensor[at:]) })
		}
		threads.Wait()
	}
	return size, unix.Munmap(mapped)
}

func loadOrdered(path string) (int64, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	// The wrappers keep CopyBuffer to its buffer.
	size, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{file}, make([]byte, 1<<20))
	return size, errors.Join(err, file.Close())
}

func loadSmall(dir string) (int64, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return 0, err
	}
	var total atomic.Int64
	var threads errgroup.Group
	threads.SetLimit(loadThreads)
	for _, entry := range entries {
		threads.Go(func() error {
			content, err := os.ReadFile(filepath.Join(dir, entry.Name()))
			total.Add(int64(len(content)))
			return err
		})
	}
	err = threads.Wait()
	return total.Load(), err
}
