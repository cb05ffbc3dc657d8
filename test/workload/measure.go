package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/test/workload/data"
)

// firstRead reads a file, prints the time, and waits for SIGTERM.
func firstRead(flags *flag.FlagSet) func(context.Context) error {
	file := flags.String("file", "/data/file", "the file to read")
	return func(ctx context.Context) error {
		if _, err := os.ReadFile(*file); err != nil {
			return err
		}
		fmt.Println(time.Now().Format(time.RFC3339Nano))
		<-ctx.Done()
		return nil
	}
}

// throughput times one large file and many small ones, and prints a data.Throughput.
func throughput(flags *flag.FlagSet) func(context.Context) error {
	dir := flags.String("dir", "/data/throughput", "the directory to make and use")
	mebibytes := flags.Int("mib", 256, "the size of the large file")
	files := flags.Int("files", 200, "the number of small files")
	return func(context.Context) error {
		runtime.LockOSThread()
		block, err := io.ReadAll(data.Content("block", 1<<20))
		errs := []error{err, os.Mkdir(*dir, 0o777)}
		rate := func(units int, work func() error) float64 {
			start := time.Now()
			errs = append(errs, work())
			return float64(units) / time.Since(start).Seconds()
		}
		large := filepath.Join(*dir, "large")
		result := data.Throughput{
			Write:      rate(*mebibytes, func() error { return writeBlocks(large, block, *mebibytes) }),
			Read:       rate(*mebibytes, func() error { return readBlocks(large, block, *mebibytes) }),
			SmallFiles: rate(*files, func() error { return smallFiles(*dir, block[:4<<10], *files) }),
		}
		if err := errors.Join(errs...); err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(result)
	}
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

func smallFiles(dir string, block []byte, count int) error {
	for _, pass := range []func(string, []byte, int) error{writeBlocks, readBlocks} {
		for i := range count {
			if err := pass(filepath.Join(dir, fmt.Sprint("small", i)), block, 1); err != nil {
				return err
			}
		}
	}
	return nil
}
