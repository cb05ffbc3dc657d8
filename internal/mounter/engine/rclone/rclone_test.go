package rclone

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

var _ = Describe("rclone's arguments", func() {
	It("translate Mountpoint's options", func() {
		config := configOf(new(int64(0)), "ro", "prefix=a,b/", "uid=5", "aws-max-attempts=2", "cache", "max-cache-size=50",
			"endpoint-url=https://store", "region=r", "sse=aws:kms", "storage-class=GLACIER_IR", "requester-pays", "write-part-size=16Mi", "no-sign-request")
		args := arguments(config)
		Expect(args).To(ContainElements("--read-only", "--uid=5", "--gid=0", "--dir-perms=770", "--file-perms=660", "--low-level-retries=2",
			"--cache-dir=/cache", "--vfs-cache-mode=full", "--vfs-cache-max-size=50Mi"))
		Expect(args[len(args)-3:]).To(Equal([]string{"--", "store:bucket/a,b/", "/dev/fd/3"}))
		for _, line := range []string{"provider = Other", "endpoint = https://store", "region = r", "server_side_encryption = aws:kms", "storage_class = GLACIER_IR",
			"requester_pays = true", "chunk_size = 16777216B", "env_auth = false", "no_check_bucket = true", "use_multipart_etag = false"} {
			Expect(remote(config)).To(ContainSubstring("\n" + line + "\n"))
		}
	})

	It("keep path style on Amazon S3, which rclone's provider AWS would drop", func() {
		Expect(remote(configOf(nil, "ro"))).To(ContainSubstring("provider = AWS\n"))
		Expect(remote(configOf(nil, "ro", "force-path-style"))).To(And(ContainSubstring("provider = Other\n"), ContainSubstring("force_path_style = true\n")))
	})

	DescribeTable("keep listings as long as Mountpoint would", func(option string, want time.Duration) {
		Expect(listingTTL(configOf(nil, "ro", option).Volume)).To(Equal(want))
	},
		Entry(nil, "", time.Second),
		Entry(nil, "metadata-ttl=minimal", time.Second),
		Entry(nil, "cache", time.Minute),
		Entry(nil, "metadata-ttl=300", 5*time.Minute),
		Entry(nil, "metadata-ttl=indefinite", time.Duration(0)),
	)
})

var _ = Describe("rclone's progress", func() {
	It("stands still for endless retries, and moves when a file is done", func() {
		var meter transferMeter
		try := func() uint64 {
			for _, sent := range []int64{0, 50} {
				meter.observe(transferStats{Transferring: []transfer{{Name: "file", Bytes: sent}, {Name: "download", Bytes: int64(meter.progress) + 1}}}, map[string]bool{"file": true})
			}
			return meter.progress
		}
		Expect([]uint64{try(), try(), try(), try(), try()}).To(Equal([]uint64{1, 2, 3, 3, 3}))
		Expect(meter.observe(transferStats{}, nil)).To(BeEquivalentTo(4))
	})
})

var _ = Describe("rclone's records", func() {
	var r *rclone
	var notices []protocol.Notice
	write := func(tree, name, content string) string {
		path := filepath.Join(writeCacheDir(r.Config), tree, "store/bucket/p", name)
		Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
		Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
		return path
	}
	BeforeEach(func() {
		notices = nil
		r = &rclone{Engine: &engine.Engine{Config: configOf(nil, "allow-delete", "allow-overwrite", "prefix=p")}}
		r.ScratchDir, r.CacheDir = GinkgoT().TempDir(), GinkgoT().TempDir()
		r.Redact, r.Notify = strings.Clone, func(n protocol.Notice) { notices = append(notices, n) }
	})

	It("count a file unless they say that it is stored", func() {
		write("vfsMeta", "stored", `{"Dirty": false}`)
		write("vfsMeta", "dir/dirty", `{"Dirty": true}`)
		write("vfsMeta", "torn", `{"Dir`)
		Expect(leftovers(r.Config)).To(Equal(protocol.Uploads{Pending: 2, Names: []string{"dir/dirty", "torn"}}))
	})

	It("give an error, which names no file, when they cannot be read", func() {
		Expect(os.Symlink("private", filepath.Join(filepath.Dir(write("vfsMeta", "stored", "{}")), "private"))).To(Succeed())
		Expect(leftovers(r.Config)).Error().To(MatchError(And(ContainSubstring("symbolic links"), Not(ContainSubstring("private")))))
	})

	DescribeTable("get what was written past the recorded end of a changed file", func(before, after string) {
		write("vfs", "log", "0123456789")
		record := write("vfsMeta", "log", `{"Dirty": true, "Size": 6, "Fingerprint": "6,x", "Rs": `+before+`}`)
		Expect(r.mendRecords()).To(Succeed())
		Expect(os.ReadFile(record)).To(And(ContainSubstring(`"Size":10,"Rs":`+after), ContainSubstring(`"Fingerprint":"6,x"`)))
	},
		Entry(nil, `null`, `[{"Pos":6,"Size":4}]`),
		Entry(nil, `[{"Pos":0,"Size":2},{"Pos":6,"Size":1}]`, `[{"Pos":0,"Size":2},{"Pos":6,"Size":4}]`),
		Entry(nil, `[{"Pos":0,"Size":6},{"Pos":8,"Size":1}]`, `[{"Pos":0,"Size":10}]`),
	)

	It("are not mended for a file with a part missing, which is reported", func() {
		Expect(os.Truncate(write("vfs", "partial", "start"), 64<<20)).To(Succeed())
		record := write("vfsMeta", "partial", "")
		Expect(r.mendRecords()).To(Succeed())
		Expect(os.ReadFile(record)).To(BeEmpty())
		Expect(notices).To(ConsistOf(And(HaveField("Kind", protocol.UploadFailed), HaveField("File", "partial"))))
	})
})
