// Package shutdown tells a node's shutdown from the end of a pod.
//
// Both begin with SIGTERM. systemd sends SIGCONT along with it, and a container runtime does not.
package shutdown

import (
	"os"
	"os/signal"
	"syscall"
	"time"
)

// together is how far apart the two signals may come, in either order.
const together = time.Second

// Watch catches SIGTERM and SIGCONT for the rest of the process's life. For each SIGTERM that comes
// alone it calls podEnds, a second later, and for one that comes with SIGCONT it calls nodeEnds.
func Watch(podEnds, nodeEnds func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGCONT)
	go watch(signals, podEnds, nodeEnds)
}

func watch(signals <-chan os.Signal, podEnds, nodeEnds func()) {
	var continued time.Time
	var alone <-chan time.Time
	for {
		select {
		case <-alone:
			alone = nil
			podEnds()
		case received, open := <-signals:
			if !open {
				return
			}
			if received == syscall.SIGCONT {
				continued = time.Now()
			} else if alone == nil {
				alone = time.After(together)
			}
			if alone != nil && time.Since(continued) < together {
				alone = nil
				nodeEnds()
			}
		}
	}
}
