// Package mounter sets up the role that runs in a mount pod.
package mounter

import (
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"sync"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/shutdown"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/telemetry/logging"
	"github.com/mountpoint-operator/mountpoint-operator/internal/version"
)

// Command returns the subcommand "mounter".
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "mounter",
		Short: "Run an engine on a FUSE descriptor from the node plugin (in a mount pod)",
		Args:  cobra.NoArgs,
	}
	level := logging.AddFlag(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		// The signals stay caught after the first, which a serving mounter outlives.
		ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
		defer stop()
		nodeEnds := make(chan struct{})
		shutdown.Watch(func() {}, sync.OnceFunc(func() { close(nodeEnds) }))
		// The engine does at least as much with each byte as the mounter that passes it on, so it needs the
		// other CPUs. The runtime would wake a thread on one of them for each message, to look for more work.
		runtime.GOMAXPROCS(max(1, runtime.GOMAXPROCS(0)/2))
		// A spare idles on every node, so it gives back what starting the program took. Not at once,
		// when an engine and its workload may be waiting for the CPU.
		time.AfterFunc(10*time.Second, debug.FreeOSMemory)
		return mounter.Run(ctx, mounter.Config{
			SocketDir:    names.SocketDir,
			ScratchDir:   names.ScratchDir,
			CacheDir:     names.CacheDir,
			Environ:      os.Environ(),
			UserAgent:    names.Binary + "/" + version.Version,
			NodeEnds:     nodeEnds,
			Output:       os.Stdout,
			Log:          level.Setup(),
			AbandonAfter: 20 * time.Second,
		})
	}
	return cmd
}
