package engine

import (
	"context"
	"syscall"
)

// Pauser is a Dialect that queues writes. Its successor must not show the store until that queue is sent.
type Pauser interface {
	// Pause makes the engine ask the store again for whatever it has read so far.
	Pause(ctx context.Context) error
	// Resume is called once the engine runs again. It does not block.
	Resume()
}

// Pause stops the process, so that the kernel keeps its callers waiting.
func (e *Engine) Pause(ctx context.Context) error {
	if pauser, ok := e.Dialect.(Pauser); ok {
		if err := pauser.Pause(ctx); err != nil {
			return err
		}
	}
	return e.cmd.Process.Signal(syscall.SIGSTOP)
}

// Resume ends a Pause.
func (e *Engine) Resume() {
	if pauser, ok := e.Dialect.(Pauser); e.cmd.Process.Signal(syscall.SIGCONT) == nil && ok {
		pauser.Resume()
	}
}
