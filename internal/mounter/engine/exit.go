package engine

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

const usageExitCode = 2

func (e *Engine) describeEnd(oomKilled bool) protocol.Exit {
	exit := protocol.Exit{LastLines: slices.Clone(e.lastLines)}
	status, _ := e.cmd.ProcessState.Sys().(syscall.WaitStatus)
	switch {
	case status.Signaled() && e.killedFor != "":
		exit.Cause = e.Program + " " + e.killedFor
	case status.Signal() == syscall.SIGKILL && oomKilled:
		exit.Cause, exit.OutOfMemory = e.Program+" ran out of memory (OOMKilled); "+protocol.FixOutOfMemory, true
	case status.Signaled():
		exit.Cause = fmt.Sprintf("%s was killed by %s (exit code %d)", e.Program, unix.SignalName(status.Signal()), 128+int(status.Signal()))
	default:
		exit.Cause = fmt.Sprintf("%s exited with exit code %d", e.Program, status.ExitStatus())
	}
	return exit
}

// Complaint returns the engine's own reason for a failed start, or "" if it gave none.
// badUsage is true when it refused its arguments. It waits for the process to end.
func (e *Engine) Complaint() (reason string, badUsage bool) {
	lines := e.Exit().LastLines
	if len(lines) == 0 || !e.cmd.ProcessState.Exited() {
		return "", false
	}
	// A usage error comes first, before the usage itself. Of a chain of causes, the root comes last.
	reason = lines[len(lines)-1]
	if i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "error: ") }); i >= 0 {
		reason = strings.TrimPrefix(lines[i], "error: ")
	}
	reason = strings.TrimSpace(reason)
	if number, rest, ok := strings.Cut(reason, ": "); ok && strings.Trim(number, "0123456789") == "" {
		reason = rest
	}
	return withoutStructure(strings.TrimSuffix(reason, ".")), e.cmd.ProcessState.ExitCode() == usageExitCode
}

// mount-s3 prints an answer that it does not understand as a structure, with addresses that differ on each run.
var (
	structure      = regexp.MustCompile(`:? ?\w+ \{ .*`)
	responseStatus = regexp.MustCompile(`response_status: ([1-5]\d\d)`)
)

func withoutStructure(reason string) string {
	plain := structure.ReplaceAllString(reason, "")
	if match := responseStatus.FindStringSubmatch(reason); match != nil {
		status, _ := strconv.Atoi(match[1])
		return fmt.Sprintf("the answer was %d %s", status, http.StatusText(status))
	}
	return cmp.Or(plain, "it gave no reason in words")
}

// oomKills counts the processes that the kernel has killed in this container, on cgroup v2 or v1.
func oomKills() int {
	for _, file := range []string{"/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"} {
		content, _ := os.ReadFile(file)
		for line := range strings.Lines(string(content)) {
			if count, ok := strings.CutPrefix(line, "oom_kill "); ok {
				n, _ := strconv.Atoi(strings.TrimSpace(count))
				return n
			}
		}
	}
	return 0
}
