package handover

import (
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

func TestHandover(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Handover")
}

const (
	pod       = "0f8e7d6c-1111-2222-3333-444455556666"
	rootLine  = "1 0 0:30 / / rw - overlay overlay rw"
	logLine   = "2 1 8:1 /var/lib/kubelet/pods/" + pod + "/containers/app/1a2b /dev/termination-log rw - ext4 /dev/sda1 rw"
	dataLine  = "3 1 0:50 / /data rw,nosuid,nodev - fuse mountpoint-operator:fam:1 rw"
	emptyLine = "4 3 8:1 /var/lib/kubelet/pods/" + pod + "/volumes/kubernetes.io~empty-dir/tmp /data/tmp rw - ext4 /dev/sda1 rw"
)

var first = Source{Family: "fam", Generation: 1}

func table(lines ...string) Table {
	GinkgoHelper()
	t, err := ParseTable(strings.NewReader(strings.Join(lines, "\n")))
	Expect(err).NotTo(HaveOccurred())
	return t
}

func container(lines ...string) *namespace {
	GinkgoHelper()
	ns := &namespace{table: table(append([]string{rootLine, logLine}, lines...)...)}
	ns.describe("0::/kubepods/besteffort/pod"+pod+"/abc", nil)
	return ns
}

func pathsOf(mounts []*Mount) []string {
	var paths []string
	for _, m := range mounts {
		paths = append(paths, m.Mountpoint)
	}
	return paths
}

var _ = Describe("A connection's name", func() {
	It("keeps the format that live mounts carry", func() {
		Expect(first.Next().String()).To(Equal("mountpoint-operator:fam:2"))
		parsed, ours := ParseSource("mountpoint-operator:fam:2")
		Expect(ours).To(BeTrue())
		Expect(parsed).To(Equal(first.Next()))
	})

	DescribeTable("is not taken from another driver's", func(text string) {
		_, ours := ParseSource(text)
		Expect(ours).To(BeFalse())
	}, Entry(nil, "mountpoint-s3"), Entry(nil, "rclone:bucket:1"), Entry(nil, "mountpoint-operator::1"), Entry(nil, "mountpoint-operator:fam"))

	It("replaces only earlier connections of its own family", func() {
		Expect(first.Next().Replaces(first)).To(BeTrue())
		Expect(first.Replaces(first)).To(BeFalse())
		Expect(first.Replaces(first.Next())).To(BeFalse())
		Expect(NewFamily().Next().Next().Replaces(first)).To(BeFalse())
	})
})

var _ = Describe("A mount table", func() {
	stale := Source{Family: "fam", Generation: 9}.Replaces

	It("shows the top layer only, and nothing that it covers", func() {
		t := table(rootLine, dataLine, emptyLine, "5 3 0:51 / /data rw - fuse mountpoint-operator:fam:2 rw")
		Expect(t.At("/data").ID).To(Equal(5))
		Expect(t.At("/data").below().ID).To(Equal(3))
		Expect(t.At("/data/tmp")).To(BeNil())
	})

	It("does not take a longer name for a covered path", func() {
		t := table(rootLine, dataLine, "4 1 0:50 / /database rw - fuse mountpoint-operator:fam:1 rw")
		Expect(t.At("/database")).NotTo(BeNil())
	})

	It("gives a dead subPath its own directory and its restrictions", func() {
		m := table(rootLine, `3 1 0:50 /my\040dir/a//deleted /data ro,noexec,noatime - fuse mountpoint-operator:fam:1 rw`).At("/data")
		Expect(m.Root).To(Equal("/my dir/a"))
		Expect(m.flags()).To(Equal(Flags{Attributes: unix.MOUNT_ATTR_RDONLY | unix.MOUNT_ATTR_NOEXEC, Atime: "noatime"}))
	})

	It("survives ids that form a loop", func() {
		t := table("1 2 0:1 / /a rw - tmpfs t rw", "2 1 0:1 / /a/b rw - tmpfs t rw")
		Expect(t.At("/c")).To(BeNil())
		Expect(t.At("/a")).NotTo(BeNil())
	})

	It("finds a container's places, without other families or copies of the node's mounts", func() {
		ns := container(dataLine,
			"5 1 0:60 / /other rw - fuse mountpoint-operator:else:1 rw",
			"6 1 0:61 / /forged rw - tmpfs mountpoint-operator:fam:1 rw",
			"7 1 0:50 / /host/kubelet/pods/x/volumes/kubernetes.io~csi/pv/mount rw - fuse mountpoint-operator:fam:1 rw",
			"8 1 0:50 / /host/kubelet/plugins/d/connections/fam-1 rw - fuse mountpoint-operator:fam:1 rw",
			"9 3 0:50 /a /data/again rw - fuse mountpoint-operator:fam:1 rw")
		Expect(pathsOf(ns.places(stale))).To(ConsistOf("/data", "/data/again"))
		Expect(pathsOf(outermost(ns.places(stale)))).To(ConsistOf("/data"))
	})
})

var _ = Describe("A namespace", func() {
	It("is known by its cgroup, under systemd too", func() {
		ns := &namespace{table: table(rootLine, logLine)}
		ns.describe("0::/../../kubepods-besteffort-pod"+strings.ReplaceAll(pod, "-", "_")+".slice/crio-1.scope", nil)
		Expect(ns.key()).To(Equal(pod + "/app"))
	})

	It("cannot pass for another pod's by its mounts", func() {
		ns := &namespace{table: table(rootLine, logLine)}
		ns.describe("0::/kubepods/podaaaaaaaa-1111-2222-3333-444455556666/c/pod"+pod, nil)
		Expect(ns.key()).To(HavePrefix("aaaaaaaa-"))
		Expect(ns.container).To(BeEmpty())
	})

	It("is starting while it has the node's root", func() {
		node := &namespace{table: table("1 0 8:1 / / rw - ext4 /dev/sda1 rw")}
		starting, running := &namespace{table: table("9 0 8:1 / / rw - ext4 /dev/sda1 rw")}, &namespace{table: table(rootLine)}
		starting.describe("0::/pod"+pod, node)
		running.describe("0::/pod"+pod, node)
		Expect(starting.starting).To(BeTrue())
		Expect(running.starting).To(BeFalse())
	})
})

var _ = Describe("Nested mounts", func() {
	declared := Declared{pod: {v1alpha1.NestedMount{Container: "app", Path: "tmp"}}}
	observe := func(memory Memory, declared Declared, namespaces ...*namespace) Memory {
		return memory.Observe(&Snapshot{others: namespaces}, first, declared)
	}

	It("are restored from memory once they have vanished", func() {
		memory := observe(nil, declared, container(dataLine, emptyLine))
		Expect(memory.Knows(declared)).To(BeTrue())
		dead := container(dataLine)
		Expect(memory.toRestore(dead, dead.table.At("/data"), declared)).To(ConsistOf(
			And(HaveField("Path", "tmp"), HaveField("Root", HaveSuffix("empty-dir/tmp")))))
	})

	It("stop a repair if they vanished unseen", func() {
		dead := container(dataLine)
		Expect(Memory{}.Knows(declared)).To(BeFalse())
		_, err := Memory{}.toRestore(dead, dead.table.At("/data"), declared)
		Expect(err).To(MatchError(ContainSubstring(`"tmp" inside it was lost`)))
	})

	It("do not stop the repair of the pod's other containers", func() {
		dead := container(dataLine)
		dead.container = "sidecar"
		Expect(Memory{}.toRestore(dead, dead.table.At("/data"), declared)).To(BeEmpty())
	})

	It("are forgotten when the container unmounts them, unless the pod asks for them", func() {
		memory := observe(nil, declared, container(dataLine, emptyLine, "5 3 0:70 / /data/own rw - tmpfs tmpfs rw"))
		Expect(memory[pod+"/app"]).To(HaveLen(2))
		Expect(observe(memory, declared, container(dataLine))[pod+"/app"]).To(ConsistOf(HaveField("Path", "tmp")))
	})

	It("outlive a container's restart, but not its pod", func() {
		memory := observe(nil, declared, container(dataLine, emptyLine))
		Expect(observe(memory, declared).Equal(memory)).To(BeTrue())
		Expect(observe(memory, Declared{})).To(BeEmpty())
	})

	It("never come from another pod's volume that has the same device", func() {
		node := table("1 0 8:1 / / rw - ext4 /dev/sda1 rw",
			"2 1 0:70 / /k/pods/other/volumes/kubernetes.io~secret/s rw - tmpfs tmpfs rw",
			"3 1 0:70 / /k/pods/"+pod+"/volumes/kubernetes.io~empty-dir/t rw - tmpfs tmpfs rw")
		nested := Nested{Device: unix.Mkdev(0, 70), FSType: "tmpfs", Source: "tmpfs", Root: "/"}
		Expect(originsOf(node, container(), nested)).To(ConsistOf(HaveField("ID", 3)))
	})
})
