package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"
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
