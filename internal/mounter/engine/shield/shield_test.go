package shield

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
)

func TestMain(m *testing.M) {
	if os.Getenv("PRINT_FIRST_SIGNAL") == "" {
		os.Exit(m.Run())
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGWINCH)
	fmt.Println("ready")
	fmt.Println(<-signals)
}

func TestAProgramGetsOtherSignalsButNotSIGTERM(t *testing.T) {
	g := NewWithT(t)
	cmd := Command("/proc/self/exe")
	cmd.Env = []string{"PRINT_FIRST_SIGNAL=1"}
	out, err := cmd.StdoutPipe()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(cmd.Start()).To(Succeed())
	lines := bufio.NewScanner(out)
	g.Expect(lines.Scan()).To(BeTrue())
	g.Expect(cmd.Process.Signal(syscall.SIGTERM)).To(Succeed())
	g.Expect(cmd.Process.Signal(syscall.SIGWINCH)).To(Succeed())
	g.Expect(lines.Scan()).To(BeTrue())
	g.Expect(lines.Text()).To(Equal(syscall.SIGWINCH.String()))
	g.Expect(cmd.Wait()).To(Succeed())
}

func TestAMissingProgramIsNamed(t *testing.T) {
	out, err := Command("/missing").CombinedOutput()
	NewWithT(t).Expect(err).To(HaveOccurred())
	NewWithT(t).Expect(string(out)).To(Equal("cannot run /missing: no such file or directory\n"))
}
