package scale

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/prometheus/procfs"

	"github.com/mountpoint-operator/mountpoint-operator/test/sim"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const mebibyte = 1 << 20

// controller is the real binary, in a process of its own so that its memory can be read.
type controller struct {
	proc    procfs.Proc
	started time.Time
	stop    func()
	// exit is set once ended is closed.
	ended chan struct{}
	exit  error
}

// startController returns once the controller's cache is full.
func startController(server *testenv.APIServer) *controller {
	GinkgoHelper()
	kubeconfig := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	Expect(os.WriteFile(kubeconfig, server.KubeConfig, 0o600)).To(Succeed())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Expect(err).NotTo(HaveOccurred())
	health := listener.Addr().String()
	Expect(listener.Close()).To(Succeed())

	command := exec.Command(testenv.RepoPath("bin", "mountpoint-operator"), "controller", "--mounter-image="+sim.Image,
		"--health-address="+health, "--metrics-address=0", "--webhook-port=0", "--log-level=error")
	command.Env = append(os.Environ(), "KUBECONFIG="+kubeconfig, "AWS_EC2_METADATA_DISABLED=true")
	command.Stderr = GinkgoWriter
	c := &controller{started: time.Now(), ended: make(chan struct{})}
	Expect(command.Start()).To(Succeed(), "`make scale` builds the binary")
	go func() {
		c.exit = command.Wait()
		close(c.ended)
	}()
	c.stop = sync.OnceFunc(func() {
		Expect(command.Process.Signal(syscall.SIGTERM)).To(Succeed())
		<-c.ended
		Expect(c.exit).To(Succeed())
	})
	DeferCleanup(c.stop)
	c.proc, err = procfs.NewProc(command.Process.Pid)
	Expect(err).NotTo(HaveOccurred())

	Eventually(func(g Gomega) {
		c.stopTryingIfEnded()
		response, err := http.Get("http://" + health + "/readyz")
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(response.Body.Close()).To(Succeed())
		g.Expect(response.StatusCode).To(Equal(http.StatusOK))
	}).Should(Succeed())
	return c
}

func (c *controller) stopTryingIfEnded() {
	select {
	case <-c.ended:
		StopTrying("the controller has ended").Wrap(c.exit).Now()
	default:
	}
}

// waitFor waits until count reaches want, and returns the time since the controller's start.
func (c *controller) waitFor(count func() int, want int) time.Duration {
	GinkgoHelper()
	Eventually(func() int {
		c.stopTryingIfEnded()
		return count()
	}).WithPolling(time.Millisecond).Should(Equal(want))
	return time.Since(c.started)
}

func (c *controller) cpuSeconds() float64 {
	GinkgoHelper()
	stat, err := c.proc.Stat()
	Expect(err).NotTo(HaveOccurred())
	return stat.CPUTime()
}

// waitUntilQuiet waits for two seconds in which the controller uses next to no CPU.
func (c *controller) waitUntilQuiet() {
	GinkgoHelper()
	Eventually(func() float64 {
		before := c.cpuSeconds()
		time.Sleep(2 * time.Second)
		return c.cpuSeconds() - before
	}).Should(BeNumerically("<", 0.025))
}

func (c *controller) peakMiB() float64 {
	GinkgoHelper()
	status, err := c.proc.NewStatus()
	Expect(err).NotTo(HaveOccurred())
	return float64(status.VmHWM) / mebibyte
}
