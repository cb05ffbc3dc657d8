package framework

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Node is a node of the cluster.
type Node struct {
	Name string
	f    *Framework
}

// Nodes returns both nodes.
func (f *Framework) Nodes() []*Node { return []*Node{f.Node1, f.Node2} }

// NodeOf returns the node on which a pod is scheduled.
func (f *Framework) NodeOf(pod *corev1.Pod) *Node {
	GinkgoHelper()
	if pod.Spec.NodeName == "" {
		Expect(f.Refresh(pod)).To(Succeed())
	}
	Expect(pod.Spec.NodeName).NotTo(BeEmpty(), "pod %s is not scheduled", pod.Name)
	return &Node{Name: pod.Spec.NodeName, f: f}
}

// Object returns a Node object with the name alone, for Refresh, Update and Events.
func (n *Node) Object() *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.Name}}
}

// Machine is the whole node as a service: to kill it ends its processes and mounts, and keeps its disk.
func (n *Node) Machine() Service { return Service(n.Name) }

// Kubelet is the node's kubelet.
func (n *Node) Kubelet() Service { return Service(n.Name + "-kubelet") }

// Command returns a command that runs as root in all of the node's namespaces. It sees this
// machine's programs, and the node's own /var/lib, /var/log and /run.
func (n *Node) Command(args ...string) *exec.Cmd {
	return exec.Command(clusterScript(), append([]string{"node", n.Name}, args...)...)
}

// Run runs a program on the node, and returns its output.
func (n *Node) Run(args ...string) (string, error) {
	GinkgoHelper()
	return output(n.Command(args...))
}

// Path returns the path through which the test process reaches a file as the node sees it.
func (n *Node) Path(path string) string {
	GinkgoHelper()
	proc, err := n.proc()
	Expect(err).NotTo(HaveOccurred())
	return filepath.Join(proc, "root", path)
}

// proc returns the /proc folder of the node's first process.
func (n *Node) proc() (string, error) {
	proc, err := clusterProc(n.f.state)
	if err != nil {
		return "", err
	}
	pid, err := os.ReadFile(n.f.StatePath(n.Name, "pid"))
	return filepath.Join(proc, strings.TrimSpace(string(pid))), err
}

// FUSEMounts returns the FUSE mounts that the node has below /var/lib, where the kubelet's are.
func (n *Node) FUSEMounts() ([]*mountinfo.Info, error) {
	proc, err := n.proc()
	if err != nil {
		return nil, err
	}
	table, err := os.Open(filepath.Join(proc, "mountinfo"))
	if err != nil {
		return nil, err
	}
	defer func() { _ = table.Close() }()
	return mountinfo.GetMountsFromReader(table, func(mount *mountinfo.Info) (skip, stop bool) {
		kind, _, _ := strings.Cut(mount.FSType, ".")
		return kind != "fuse" || !strings.HasPrefix(mount.Mountpoint, "/var/lib/"), false
	})
}

// WaitForKubelet waits until the node's kubelet answers, and has registered its Node.
func (n *Node) WaitForKubelet() {
	GinkgoHelper()
	Eventually(func(g Gomega) {
		var status int
		n.f.Clientset.CoreV1().RESTClient().Get().Resource("nodes").Name(n.Name).SubResource("proxy").Suffix("healthz").
			MaxRetries(0).Do(background).StatusCode(&status)
		g.Expect(status).To(Equal(http.StatusOK))
	}).Should(Succeed(), "the kubelet of %s does not answer", n.Name)
}

// RestartKubelet kills the kubelet and waits for the next one.
func (n *Node) RestartKubelet() {
	GinkgoHelper()
	n.f.Kill(n.Kubelet())
	n.WaitForKubelet()
}

// SetMaxPods restarts the kubelet with room for that many pods, until the spec's end.
func (n *Node) SetMaxPods(pods int) {
	GinkgoHelper()
	const kubeletDefault = 110
	n.f.spec.undo = append(n.f.spec.undo, func() { n.setMaxPods(kubeletDefault) })
	n.setMaxPods(pods)
}

func (n *Node) setMaxPods(pods int) {
	GinkgoHelper()
	n.f.clusterScript("set", n.Name, "MAX_PODS="+strconv.Itoa(pods))
	n.f.Start(n.Machine())
	n.f.Start(n.Kubelet())
	n.RestartKubelet()
	Eventually(func() (int64, error) {
		node := n.Object()
		err := n.f.Refresh(node)
		return node.Status.Allocatable.Pods().Value(), err
	}).Should(BeEquivalentTo(pods))
}
