// Package engine runs mount-s3 or rclone on a FUSE descriptor, and makes sense of what it says.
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

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	// fusePath is where a child process finds its first extra file.
	fusePath      = "/dev/fd/3"
	maxLineLength = 16 << 10
)

// Config describes one run of an engine.
type Config struct {
	Volume *volume.Volume
	// Region is the bucket's, or empty if the engine has to find it.
	Region string
	// RunDir is an empty, private directory with a short path.
	RunDir string
	// WriteCacheDir holds rclone's files until they are uploaded. The next run resumes them.
	WriteCacheDir string
	// CacheDir is the volume's cache, if it has one.
	CacheDir string
	// CABundle is a file of all the roots to trust, or empty for the system's.
	CABundle  string
	UserAgent string
	// Env is the engine's whole environment.
	Env []string
	// Output gets the engine's log.
	Output io.Writer
	// Redact takes secrets out of a line of that log.
	Redact func(string) string
	Notify func(protocol.Notice)
}

// dialect is what differs between the engines.
type dialect interface {
	// command prepares a run, and returns the program's arguments and further environment.
	command() (args, env []string, err error)
	// read interprets a line of output, and returns what people should see of it.
	read(line []byte) string
	uploads(ctx context.Context) (protocol.Uploads, error)
}

// Engine is a running program.
type Engine struct {
	config  Config
	program string
	dialect dialect
	cmd     *exec.Cmd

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

// Start runs the volume's engine, found on PATH. The caller still has to close fuse.
func Start(config Config, fuse *os.File) (*Engine, error) {
	e := &Engine{config: config, program: volume.Traits(config.Volume.Engine).Program, ready: make(chan struct{})}
	e.markReady = sync.OnceFunc(func() { close(e.ready) })
	path, err := exec.LookPath(e.program)
	if err != nil {
		return nil, fmt.Errorf("the mount pod's image has no %s on its PATH; choose the other engine, or set spec.mountPods.image", e.program)
	}
	var end context.CancelFunc
	e.ended, end = context.WithCancel(context.Background())
	if e.dialect = newMountpoint(e); config.Volume.Engine == v1alpha1.EngineRclone {
		e.dialect = newRclone(e)
	}
	output, err := e.prepare(path, fuse)
	if err != nil {
		end()
		return nil, fmt.Errorf("cannot prepare %s: %w", e.program, err)
	}
	started := make(chan error)
	go func() {
		defer end()
		e.run(output, started)
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("cannot run %s: %w", e.program, err)
	}
	return e, nil
}

func (e *Engine) prepare(path string, fuse *os.File) (io.Reader, error) {
	args, env, err := e.dialect.command()
	if err != nil {
		return nil, err
	}
	e.cmd = exec.Command(path, args...)
	e.cmd.Dir = e.config.RunDir
	e.cmd.Env = slices.Concat(e.config.Env, env, []string{"HOME=" + e.config.RunDir, "TMPDIR=" + e.config.RunDir})
	e.cmd.ExtraFiles = []*os.File{fuse}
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
	e.exit = protocol.Exit{Cause: e.describeEnd(oomKills() > oomKillsBefore), LastLines: slices.Clone(e.lastLines)}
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
			e.show(e.dialect.read(line))
		}
		continued = more
	}
}

func (e *Engine) show(line string) {
	if strings.TrimSpace(line) == "" {
		return
	}
	line = e.config.Redact(line)
	if !e.config.Volume.Quiet {
		_, _ = fmt.Fprintln(e.config.Output, line)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.lastLines = append(e.lastLines[max(0, len(e.lastLines)+1-protocol.MaxLines):], line)
}

func (e *Engine) notify(kind protocol.NoticeKind, file, message string) {
	e.config.Notify(protocol.Notice{Kind: kind, File: file, Message: e.config.Redact(message)})
}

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
	e.kill("was stopped by the mounter")
	<-e.Done()
}

func (e *Engine) kill(reason string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err := e.cmd.Process.Kill(); !errors.Is(err, os.ErrProcessDone) && e.killedFor == "" {
		e.killedFor = reason
	}
}

// Uploads reads what is on its way to the store. It fails if the engine does not answer.
func (e *Engine) Uploads(ctx context.Context) (protocol.Uploads, error) {
	return e.dialect.uploads(ctx)
}
