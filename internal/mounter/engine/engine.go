// Package engine runs a program that serves a bucket on a FUSE descriptor. What is particular to
// one such program is a Driver, in a package below this one.
package engine

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine/shield"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/guard"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/sizelimit"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	// FusePath is where a child process finds its first extra file.
	FusePath      = "/dev/fd/3"
	maxLineLength = 16 << 10
)

// Config describes one run of an engine.
type Config struct {
	Volume *volume.Volume
	// Region is the bucket's, or empty if the engine has to find it.
	Region string
	// RunDir is an empty, private directory with a short path.
	RunDir string
	// ScratchDir lasts as long as the pod, so the next run finds there what this one has left unsent.
	ScratchDir string
	// CacheDir is the volume's cache, if it has one.
	CacheDir string
	// CABundle is a file of all the roots to trust, or empty for the system's.
	CABundle  string
	UserAgent string
	// TakesOver is true if the engine is to replace one that lives, and will be paused for that.
	TakesOver bool
	// Guarded reads the store guard's counters. It is nil when the guard is not in the path.
	Guarded func() guard.Traffic
	// Signer is the way to the store for an engine that holds no keys, and Unreachable takes its failures.
	Signer      *guard.Signer
	Unreachable func(error)
	// Limit is nil without enforceSize. RefusalArrived takes the key of a file that the store guard has
	// refused for that, once a call has failed for it or it has been closed without a write.
	Limit          *sizelimit.Limit
	RefusalArrived func(key string, closed bool)
	// Env is the engine's whole environment.
	Env []string
	// Output gets the engine's log.
	Output io.Writer
	// Redact takes secrets out of a line of that log.
	Redact func(string) string
	Notify func(protocol.Notice)
	// Count adds to the volume's metrics.
	Count func(protocol.Usage)
	// OneFile takes each change of protocol.State.OneFile.
	OneFile func(bool)
}

// Driver is what an engine's package offers.
type Driver struct {
	// New returns the dialect for a run whose process is yet to start.
	New func(*Engine) Dialect
	// Leftovers describes the unsent files on disk. It needs only the config's directories, and no
	// running engine. It is nil for an engine that does not queue writes.
	Leftovers func(Config) (protocol.Uploads, error)
	// Versions are the releases, as major.minor, that the dialect is tested with.
	Versions []string
}

// Dialect is how one run of an engine is started and understood.
type Dialect interface {
	// Command prepares the run, and returns the program's arguments and further environment.
	Command() (args, env []string, err error)
	// Read interprets a line of output, and returns what people should see of it.
	Read(line []byte) string
	// Uploads reads what is on its way to the store. It fails if it cannot tell.
	Uploads(ctx context.Context) (protocol.Uploads, error)
	// Version returns the program's version, such as 1.23.0.
	Version(ctx context.Context) (string, error)
}

// KeyKeeper is a Dialect whose engine goes on signing with the old secret when a key's id gets a new one.
type KeyKeeper interface {
	// ForgetKeys makes the engine start afresh from the keys that it fetches next.
	ForgetKeys(ctx context.Context) error
}

// Engine is a running program.
type Engine struct {
	Config
	Dialect Dialect
	Program string
	// Fuse is the descriptor that the program inherits. A dialect's Command can put another in its place.
	Fuse   *os.File
	cmd    *exec.Cmd
	atExit []func()

	ready     chan struct{}
	markReady func()
	// ended is cancelled once the process is gone and all its output has been read.
	ended context.Context
	exit  protocol.Exit

	mu        sync.Mutex
	lastLines []string
	// killedFor is why this package ended the process.
	killedFor string
}

// Start runs the volume's engine, found on PATH. It closes fuse.
func Start(driver Driver, config Config, fuse *os.File) (*Engine, error) {
	e := &Engine{Config: config, Program: volume.Traits(config.Volume.Engine).Program, Fuse: fuse, ready: make(chan struct{})}
	defer func() { _, _ = fuse.Close(), e.Fuse.Close() }()
	e.markReady = sync.OnceFunc(func() { close(e.ready) })
	path, err := exec.LookPath(e.Program)
	if err != nil {
		return nil, fmt.Errorf("the mount pod's image has no %s on its PATH; choose another engine, or set spec.mountPods.image", e.Program)
	}
	ended, markEnded := context.WithCancel(context.Background())
	end := func() {
		for _, stop := range e.atExit {
			stop()
		}
		markEnded()
	}
	e.ended = ended
	e.Dialect = driver.New(e)
	output, err := e.prepare(path)
	if err != nil {
		end()
		return nil, fmt.Errorf("cannot prepare %s: %w", e.Program, err)
	}
	started := make(chan error)
	go func() {
		defer end()
		e.run(output, started)
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", e.Program, err)
	}
	return e, nil
}

func (e *Engine) prepare(path string) (io.Reader, error) {
	args, env, err := e.Dialect.Command()
	if err != nil {
		return nil, err
	}
	e.cmd = shield.Command(path, args...)
	e.cmd.Dir = e.RunDir
	e.cmd.Env = slices.Concat(e.Env, env, []string{"HOME=" + e.RunDir, "TMPDIR=" + e.RunDir})
	e.cmd.ExtraFiles = []*os.File{e.Fuse}
	e.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	output, err := e.cmd.StdoutPipe()
	e.cmd.Stderr = e.cmd.Stdout
	return output, err
}

func (e *Engine) run(output io.Reader, started chan<- error) {
	// The kernel sends Pdeathsig when the thread that started the child ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	oomKillsBefore := oomKills()
	err := e.cmd.Start()
	started <- err
	if err != nil {
		return
	}
	read := make(chan struct{})
	// A goroutine that is locked to its thread is slow to wake, and there can be many lines.
	go func() {
		defer close(read)
		e.readOutput(output)
	}()
	<-read
	_ = e.cmd.Wait()
	e.mu.Lock()
	defer e.mu.Unlock()
	e.exit = e.describeEnd(oomKills() > oomKillsBefore)
}

// readOutput keeps only the start of an overlong line.
func (e *Engine) readOutput(output io.Reader) {
	reader := bufio.NewReaderSize(output, maxLineLength)
	for continued := false; ; {
		line, more, err := reader.ReadLine()
		if err != nil {
			return
		}
		if !continued {
			e.show(e.Dialect.Read(line))
		}
		continued = more
	}
}

func (e *Engine) show(line string) {
	if strings.TrimSpace(line) == "" {
		return
	}
	line = e.Redact(line)
	if !e.Volume.Quiet {
		_, _ = fmt.Fprintln(e.Output, line)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lastLines = append(e.lastLines[max(0, len(e.lastLines)+1-protocol.MaxLines):], line)
}

// Tell passes on news of a file.
func (e *Engine) Tell(kind protocol.NoticeKind, file, message string) {
	e.Notify(protocol.Notice{Kind: kind, File: file, Message: e.Redact(message)})
}

// MarkReady is for the dialect to call once the engine answers on the descriptor.
func (e *Engine) MarkReady() { e.markReady() }

// AtExit is for a dialect's Command. It has stop called before the engine counts as gone.
func (e *Engine) AtExit(stop func()) { e.atExit = append(e.atExit, stop) }

// Lifetime ends once the process is gone.
func (e *Engine) Lifetime() context.Context { return e.ended }

// Pid identifies the process.
func (e *Engine) Pid() int { return e.cmd.Process.Pid }

// Ready is closed once the engine answers on the descriptor.
func (e *Engine) Ready() <-chan struct{} { return e.ready }

// Done is closed once the process is gone.
func (e *Engine) Done() <-chan struct{} { return e.ended.Done() }

// Exit says how the process ended. It waits for that.
func (e *Engine) Exit() protocol.Exit {
	<-e.Done()
	return e.exit
}

// Kill ends the process at once, and waits until it is gone.
func (e *Engine) Kill() {
	e.KillFor("was stopped by the mounter")
	<-e.Done()
}

// KillFor ends the process without waiting. The reason follows the program's name in its Exit.
func (e *Engine) KillFor(reason string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.cmd.Process.Kill(); !errors.Is(err, os.ErrProcessDone) && e.killedFor == "" {
		e.killedFor = reason
	}
}

// FirstNames sorts files' names, and keeps as many as a report holds.
func FirstNames(names []string) []string {
	slices.Sort(names)
	return names[:min(len(names), protocol.MaxLines)]
}
