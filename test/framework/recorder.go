package framework

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
)

// recorder keeps what a cluster would forget: the logs of deleted pods, and the arguments of
// processes that have ended. It looks twice a second.
type recorder struct {
	state string

	mutex     sync.Mutex
	arguments map[string]bool
	secrets   []string
	// leaks were found in clusters that are gone.
	leaks []string
}

func startRecorder(state string) *recorder {
	r := &recorder{state: state, arguments: map[string]bool{}}
	stop := make(chan struct{})
	DeferCleanup(func() { close(stop) })
	go func() {
		for {
			select {
			case <-stop:
				return
			case <-time.After(500 * time.Millisecond):
				r.keepLogs()
				r.sampleArguments()
			}
		}
	}()
	return r
}

// keepLogs links each container's log file into the state folder as pods/NAMESPACE_POD_UID/CONTAINER-RUN.log.
func (r *recorder) keepLogs() {
	files, _ := filepath.Glob(filepath.Join(r.state, "node?", "log", "pods", "*", "*", "*.log"))
	for _, file := range files {
		container := filepath.Dir(file)
		pod := filepath.Join(r.state, "pods", filepath.Base(filepath.Dir(container)))
		// Errors mean that the link is there, or that the pod or the cluster has just gone.
		_ = os.Mkdir(filepath.Dir(pod), 0o700)
		_ = os.Mkdir(pod, 0o700)
		_ = os.Link(file, filepath.Join(pod, fmt.Sprintf("%s-%08s", filepath.Base(container), filepath.Base(file))))
	}
}

// podLogs returns the log files of the pods whose NAMESPACE_POD_UID matches a pattern.
func (r *recorder) podLogs(pattern string) []string {
	r.keepLogs()
	files, _ := filepath.Glob(filepath.Join(r.state, "pods", pattern, "*.log"))
	return files
}

// containerOutput returns a log file without the runtime's "TIME STREAM F|P " before each line.
func containerOutput(file string) string {
	content, _ := os.ReadFile(file)
	var text strings.Builder
	for line := range strings.Lines(string(content)) {
		fields := strings.SplitN(line, " ", 4)
		if len(fields) < 4 {
			continue
		}
		if fields[2] == "P" {
			fields[3] = strings.TrimSuffix(fields[3], "\n")
		}
		text.WriteString(fields[3])
	}
	return text.String()
}

func (r *recorder) sampleArguments() {
	proc, err := clusterProc(r.state)
	if err != nil {
		return
	}
	processes, _ := os.ReadDir(proc)
	for _, process := range processes {
		if arguments, err := os.ReadFile(filepath.Join(proc, process.Name(), "cmdline")); err == nil {
			r.mutex.Lock()
			r.arguments[string(bytes.ReplaceAll(arguments, []byte{0}, []byte{' '}))] = true
			r.mutex.Unlock()
		}
	}
}

func (r *recorder) addSecret(value string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if !slices.Contains(r.secrets, value) {
		r.secrets = append(r.secrets, value)
	}
}
