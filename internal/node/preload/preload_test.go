package preload

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// The reading itself is tested with Mountpoint, in test/engines.
func TestPreload(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Preload")
}

var _ = Describe("A preload", func() {
	It("lists the plain files that match, in order, and follows no link", func(ctx context.Context) {
		dir, outside := GinkgoT().TempDir(), GinkgoT().TempDir()
		Expect(os.Mkdir(filepath.Join(dir, "a"), 0o700)).To(Succeed())
		for _, name := range []string{dir + "/z.bin", dir + "/a/b.bin", dir + "/a/b.txt", outside + "/secret.bin"} {
			Expect(os.WriteFile(name, []byte("text"), 0o600)).To(Succeed())
		}
		Expect(os.Symlink(outside, filepath.Join(dir, "linked"))).To(Succeed())
		Expect(os.Symlink(outside+"/secret.bin", filepath.Join(dir, "link.bin"))).To(Succeed())
		Expect(unix.Mkfifo(filepath.Join(dir, "pipe.bin"), 0o600)).To(Succeed())
		root, err := handover.OpenPath(unix.AT_FDCWD, dir)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(unix.Close, root)
		patterns, err := volume.ParsePatterns("**/*.bin")
		Expect(err).NotTo(HaveOccurred())

		Expect(list(ctx, root, patterns)).To(Equal([]file{{"a/b.bin", 4}, {"z.bin", 4}}))
		By("opening none that has become another kind of file since")
		for _, name := range []string{"link.bin", "linked/secret.bin", "pipe.bin"} {
			_, err := open(root, name, unix.S_IFREG, 0)
			Expect(err).To(HaveOccurred(), name)
		}
	})

	It("leaves out the files that the cache has no room for, and counts them all", func() {
		r := &run{}
		Expect(r.fit([]file{{"a", 4 << 20}, {"b", 4 << 20}, {"c", 1 << 20}}, 6<<20)).To(Equal([]file{{"a", 4 << 20}, {"c", 1 << 20}}))
		Expect(r.status.TotalBytes).To(BeEquivalentTo(9 << 20))
	})
})
