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
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/test/workload/data"
)

const (
	largeMiB  = 64
	smallSize = 4 << 10
)

// throughput times one kind of work in each directory that follows the flags. It prints, as JSON, a
// list for each directory of each round's rate: MiB, or small files, per second.
//
// The directories take short turns in a shuffled order, so that a machine whose speed drifts favours none.
func throughput(flags *flag.FlagSet) func(context.Context) error {
	kind := flags.String("work", "small", "write or read a large file, or write and read back a small one")
	rounds := flags.Int("rounds", 1, "the number of turns that each directory has")
	return func(context.Context) error {
		runtime.LockOSThread()
		block, err := io.ReadAll(data.Content("block", 1<<20))
		if err != nil {
			return err
		}
		rates := make([][]float64, flags.NArg())
		// Round 0 warms up.
		for round := range *rounds + 1 {
			for _, i := range rand.Perm(len(rates)) {
				start := time.Now()
				units, err := turn(*kind, filepath.Join(flags.Arg(i), *kind), round, block)
				if err != nil {
					return err
				}
				if round > 0 {
					rates[i] = append(rates[i], units/time.Since(start).Seconds())
				}
			}
		}
		return json.NewEncoder(os.Stdout).Encode(rates)
	}
}

func turn(kind, prefix string, round int, block []byte) (units float64, err error) {
	file := fmt.Sprint(prefix, round)
	switch {
	case kind == "small":
		return 1, errors.Join(writeBlocks(file, block[:smallSize], 1), readBlocks(file, block[:smallSize], 1))
	case kind == "write", kind == "read" && round == 0:
		return largeMiB, writeBlocks(file, block, largeMiB)
	case kind == "read":
		return largeMiB, readBlocks(fmt.Sprint(prefix, 0), block, largeMiB)
	}
	return 0, fmt.Errorf("-work is %q; use write, read or small", kind)
}

func writeBlocks(path string, block []byte, count int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	for i := 0; i < count && err == nil; i++ {
		_, err = file.Write(block)
	}
	return errors.Join(err, file.Sync(), file.Close())
}

func readBlocks(path string, block []byte, count int) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	for i := 0; i < count && err == nil; i++ {
		_, err = io.ReadFull(file, block)
	}
	return errors.Join(err, file.Close())
}
