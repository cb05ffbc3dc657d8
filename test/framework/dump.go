package framework

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"

	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// dump prints the cluster's state and the end of each pod's log after a failure, and saves all
// logs and objects under bin/failures.
func (f *Framework) dump() {
	report := CurrentSpecReport()
	title := regexp.MustCompile(`[^A-Za-z0-9]+`).ReplaceAllString(report.FullText(), "-")
	dir := testenv.RepoPath("bin", "failures", fmt.Sprintf("%s-%d-%.80s", time.Now().Format("150405"), GinkgoParallelProcess(), title))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		GinkgoWriter.Println("cannot save the logs:", err)
	}
	save := func(name, text string) { _ = os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644) }
	kubectl := func(args ...string) string {
		out, _ := exec.Command("kubectl", append(args, "--all-namespaces", "--request-timeout=10s")...).CombinedOutput()
		return string(out)
	}

	GinkgoWriter.Println(kubectl("get", "pods", "-o", "wide"))
	GinkgoWriter.Println(kubectl("get", "mountpointclusters,s3mounts", "-o", "wide"))
	events := kubectl("get", "events", "--sort-by=.metadata.resourceVersion")
	save("events.txt", events)
	warnings := slices.DeleteFunc(slices.Collect(strings.Lines(events)), func(line string) bool { return !strings.Contains(line, " Warning ") })
	GinkgoWriter.Println(strings.Join(last(warnings, 12), ""))
	save("objects.yaml", kubectl("get", "pods,pvc,pv,nodes", "-o", "yaml")+"---\n"+kubectl("get", "mountpointclusters,s3mounts", "-o", "yaml"))

	for _, file := range f.recorder.podLogs("*") {
		if info, err := os.Stat(file); err != nil || info.Size() == 0 || info.ModTime().Before(report.StartTime) {
			continue
		}
		pod := filepath.Base(filepath.Dir(file))
		name, text := pod[:strings.LastIndex(pod, "_")]+"_"+filepath.Base(file), containerOutput(file)
		save(name, text)
		GinkgoWriter.Println("---", name)
		for _, line := range last(slices.Collect(strings.Lines(text)), 3) {
			GinkgoWriter.Printf("%.300s\n", strings.TrimSuffix(line, "\n"))
		}
	}
	services, _ := filepath.Glob(f.StatePath("log", "*.log"))
	for _, file := range services {
		text, _ := os.ReadFile(file)
		save(filepath.Base(file), string(last(text, 4<<20)))
	}
	GinkgoWriter.Println("Logs, events and objects are in", dir)
}

func last[T any](items []T, n int) []T { return items[max(0, len(items)-n):] }
