package handover

import (
	"encoding/json"
	"os"
	"path/filepath"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"
)

// newHost returns a Host whose /proc and pods are both the directory that it returns.
func newHost() (*Host, string) {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	host, err := NewHost(dir, dir, Kernel{CanReplace: true})
	Expect(err).NotTo(HaveOccurred())
	return host, dir
}

var _ = Describe("A fence", func() {
	It("is known by its record, for one mount of one container", func() {
		host, pods := newHost()
		writable := func(ns *namespace) bool {
			host.markFences(ns, ns.table)
			return ns.table.At("/data").flags().writable()
		}
		const line = " 1 0:50 / /data ro,nodiratime - fuse mountpoint-operator:fam:1 rw"
		ns, sidecar := container("3"+line), container("3"+line)
		sidecar.container = "sidecar"
		Expect(writable(ns)).To(BeFalse())

		Expect(os.Mkdir(filepath.Join(pods, pod), 0o700)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(pods, fenceRecord(ns, ns.table.At("/data"), 3)), nil, 0o600)).To(Succeed())
		Expect(writable(ns)).To(BeTrue())
		Expect(writable(sidecar)).To(BeFalse())
		Expect(writable(container("4" + line))).To(BeFalse())
	})
})

var _ = Describe("A nested mount in a record of the first release", func() {
	DescribeTable("is writable only if that is beyond doubt", func(originOptions string, writable bool) {
		var n Nested
		Expect(json.Unmarshal([]byte(`{"at":"/data","path":"tmp","device":70,"fsType":"tmpfs","source":"t","root":"/","attributes":2}`), &n)).To(Succeed())
		flags := n.on(table("1 0 0:70 / /t " + originOptions + " - tmpfs t rw")[0])
		Expect(flags.writable()).To(Equal(writable))
		Expect(flags.Attributes & unix.MOUNT_ATTR_NOSUID).NotTo(BeZero())
	}, Entry(nil, "rw,relatime", true), Entry(nil, "rw,nodiratime,relatime", false))
})

var _ = Describe("What cannot be read", func() {
	It("is not taken for a process with no open file, unless the process has ended", func() {
		host, proc := newHost()
		Expect(os.MkdirAll(proc+"/7/ns/mnt", 0o700)).To(Succeed())
		Expect(os.WriteFile(proc+"/7/fd", nil, 0o600)).To(Succeed())
		Expect(host.InUse(1)).Error().To(MatchError(ContainSubstring("process 7")))
		Expect(os.Remove(proc + "/7/ns/mnt")).To(Succeed())
		Expect(host.InUse(1)).To(BeFalse())
	})

	It("is not taken for a namespace that a live connection has left", func() {
		host, proc := newHost()
		Expect(os.MkdirAll(proc+"/7/ns/mnt", 0o700)).To(Succeed())
		snapshot, err := host.Scan(time.Now())
		Expect(err).NotTo(HaveOccurred())
		Expect(host.Sweep(snapshot, Plan{Current: first.Next(), Live: []Source{first}})).To(ConsistOf(
			And(HaveField("Old", first), HaveField("Err", MatchError(ContainSubstring("process 7"))))))
	})
})
