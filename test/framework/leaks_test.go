package framework

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestFramework(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "framework")
}

var _ = Describe("the scan for secrets", func() {
	var r *recorder
	write := func(name, text string) {
		path := filepath.Join(r.state, name)
		Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
		Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
	}
	BeforeEach(func() {
		r = &recorder{state: GinkgoT().TempDir(), arguments: map[string]bool{}, secrets: []string{"hunter2hunter2"}}
		write("log/audit.log", "nothing here")
		write("node1/log/pods/e2e-abc_tenant_1/main/0.log", "a spec's own pod may print hunter2hunter2")
		Expect(r.scan()).To(BeEmpty())
	})

	DescribeTable("finds one", func(file, text string) {
		write(file, text)
		Expect(r.scan()).To(ConsistOf(ContainSubstring(text)))
	},
		Entry("in an event or object", "log/audit.log", "key hunter2hunter2"),
		Entry("in base64", "log/audit.log", "key aHVudGVyMmh1bnRlcjI"),
		Entry("in a kubelet's log", "log/node2-kubelet.log", "key hunter2hunter2"),
		Entry("that is a token", "node1/log/pods/mountpoint-system_node_2/node/0.log", "token "+tokenStart),
	)

	It("finds one in the log of a pod that is gone", func() {
		write("node1/log/pods/mountpoint-mounts_mp_3/mounter/0.log", "hunter2hunter2")
		r.keepLogs()
		Expect(os.RemoveAll(filepath.Join(r.state, "node1"))).To(Succeed())
		Expect(r.scan()).To(ConsistOf(ContainSubstring("mountpoint-mounts_mp_3")))
	})

	It("finds one in a process's arguments", func() {
		r.arguments["rclone --s3-secret-access-key=hunter2hunter2"] = true
		Expect(r.scan()).To(ConsistOf(ContainSubstring("rclone")))
	})
})
