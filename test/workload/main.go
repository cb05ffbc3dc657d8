// Command workload is the program that test pods run on their volumes.
package main

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

// A mode declares its flags and returns its work. The context ends on SIGTERM.
type mode func(*flag.FlagSet) func(context.Context) error

var modes = map[string]mode{
	"idle":       idle,
	"read":       read,
	"write":      write,
	"write-loop": writeLoop,
	"edit-loop":  editLoop,
	"fork-write": forkWrite,
	"first-read": firstRead,
	"throughput": throughput,
	"load":       load,
	// Kubernetes' storage suite asks its program agnhost for these.
	"pause":     idle,
	"mounttest": mountTest,
}

func main() {
	if len(os.Args) < 2 || modes[os.Args[1]] == nil {
		fmt.Fprintln(os.Stderr, "usage: workload MODE [-h], where MODE is one of", slices.Sorted(maps.Keys(modes)))
		os.Exit(2)
	}
	flags := flag.NewFlagSet(os.Args[1], flag.ExitOnError)
	work := modes[os.Args[1]](flags)
	_ = flags.Parse(os.Args[2:]) // It exits on error.

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := work(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// idle waits for SIGTERM.
func idle(*flag.FlagSet) func(context.Context) error {
	return func(ctx context.Context) error {
		<-ctx.Done()
		return nil
	}
}
