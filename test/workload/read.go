package main

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"time"
)

// read opens, reads and closes a file until SIGTERM. Content that differs from the first is an error.
func read(flags *flag.FlagSet) func(context.Context) error {
	file := flags.String("file", "/data/file", "the file to read")
	interval := flags.Duration("interval", 50*time.Millisecond, "the pause between reads")
	return func(ctx context.Context) error {
		var counts tally
		var first []byte
		for ctx.Err() == nil {
			content, err := os.ReadFile(*file)
			if err == nil && first == nil {
				first = content
			}
			if err == nil && !bytes.Equal(content, first) {
				err = fmt.Errorf("read %d bytes that differ from the first %d", len(content), len(first))
			}
			counts.record(err)
			time.Sleep(*interval)
		}
		return nil
	}
}
