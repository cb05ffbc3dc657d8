package framework

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/remotecommand"

	"github.com/mountpoint-operator/mountpoint-operator/test/workload/data"
)

// CreatePod builds and creates a pod, and does not wait.
func (f *Framework) CreatePod(name string, options ...PodOption) *corev1.Pod {
	GinkgoHelper()
	pod := f.BuildPod(name, options...)
	f.Create(pod)
	return pod
}

// StartPod builds and creates a pod, and waits until it runs.
func (f *Framework) StartPod(name string, options ...PodOption) *corev1.Pod {
	GinkgoHelper()
	pod := f.CreatePod(name, options...)
	f.WaitRunning(pod)
	return pod
}

// WaitRunning waits until each pod is Ready, and refreshes it.
func (f *Framework) WaitRunning(pods ...*corev1.Pod) {
	GinkgoHelper()
	for _, pod := range pods {
		f.waitForPod(pod, "Ready", IsReady)
	}
}

// WaitSucceeded waits until each pod has ended well, and refreshes it.
func (f *Framework) WaitSucceeded(pods ...*corev1.Pod) {
	GinkgoHelper()
	for _, pod := range pods {
		f.waitForPod(pod, "Succeeded", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodSucceeded })
	}
}

func (f *Framework) waitForPod(pod *corev1.Pod, state string, reached func(*corev1.Pod) bool) {
	GinkgoHelper()
	Eventually(func() error {
		if err := f.Refresh(pod); err != nil || reached(pod) {
			return err
		}
		err := fmt.Errorf("pod %s is not %s; its phase is %s", pod.Name, state, pod.Status.Phase)
		if pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded {
			return StopTrying(err.Error())
		}
		return err
	}).Should(Succeed())
}

// IsReady reports whether a pod has the Ready condition.
func IsReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Restarts refreshes a pod and returns the sum of its containers' restart counts.
func (f *Framework) Restarts(pod *corev1.Pod) (int, error) {
	err := f.Refresh(pod)
	return restartsOf(pod), err
}

func restartsOf(pod *corev1.Pod) (restarts int) {
	for _, status := range pod.Status.ContainerStatuses {
		restarts += int(status.RestartCount)
	}
	return restarts
}

// Sh runs a shell script, which must succeed, in a pod's first container and returns its output.
func (f *Framework) Sh(pod *corev1.Pod, script string) string {
	GinkgoHelper()
	out, err := f.TrySh(pod, script)
	if err != nil {
		Fail(err.Error())
	}
	return out
}

// TrySh is Sh for a script that may fail. The error holds what it wrote to stderr.
func (f *Framework) TrySh(pod *corev1.Pod, script string) (string, error) {
	return f.Exec(pod, pod.Spec.Containers[0].Name, "sh", "-ec", script)
}

// Exec runs a program in a container and returns its output. The error holds what it wrote to stderr.
func (f *Framework) Exec(pod *corev1.Pod, container string, command ...string) (string, error) {
	request := f.Clientset.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("exec").
		VersionedParams(&corev1.PodExecOptions{Container: container, Command: command, Stdout: true, Stderr: true}, scheme.ParameterCodec)
	executor, err := remotecommand.NewSPDYExecutor(f.Config, "POST", request.URL())
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(background, 5*Timeout)
	defer cancel()
	var stdout, stderr bytes.Buffer
	if err := executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdout: &stdout, Stderr: &stderr}); err != nil {
		return stdout.String(), fmt.Errorf("exec in pod %s: %w: %s", pod.Name, err, &stderr)
	}
	return stdout.String(), nil
}

// Logs returns what all of a pod's containers have printed, in all their runs. It reads the node's
// files, so it works after the pod is gone and while the kubelet is down.
func (f *Framework) Logs(pod *corev1.Pod) string {
	var text strings.Builder
	for _, file := range f.recorder.podLogs("*_" + string(pod.UID)) {
		text.WriteString(containerOutput(file))
	}
	return text.String()
}

// Stats returns the counts of a pod that runs the workload "read" or "write-loop". It needs no
// kubelet or API server.
func (f *Framework) Stats(pod *corev1.Pod) (data.Stats, error) {
	GinkgoHelper()
	var stats data.Stats
	for _, process := range f.Processes(pod) {
		if text, err := os.ReadFile(process.Path("root", data.StatsFile)); err == nil {
			err = json.Unmarshal(text, &stats)
			return stats, err
		}
	}
	return stats, fmt.Errorf("pod %s runs no workload that keeps counts", pod.Name)
}

// WaitForProgress waits until a pod that runs "read" or "write-loop" has made a further good
// attempt, and returns its counts.
func (f *Framework) WaitForProgress(pod *corev1.Pod) data.Stats {
	GinkgoHelper()
	var stats data.Stats
	since := time.Now()
	Eventually(func() (err error) {
		if stats, err = f.Stats(pod); err == nil && !stats.LastGood.After(since) {
			return fmt.Errorf("pod %s makes no progress: %+v", pod.Name, stats)
		}
		return err
	}).Should(Succeed())
	return stats
}

// Acks returns the files that a pod's writers have logged as written.
func (f *Framework) Acks(pod *corev1.Pod) []data.Ack { return data.ParseAcks(f.Logs(pod)) }

// Whole returns nil if an object holds exactly the size bytes that the workload writes to a file of its name.
func (f *Framework) Whole(bucket, key string, size int64) error {
	object, err := f.S3.Get(bucket, key)
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	return data.Check(key, size, object)
}
