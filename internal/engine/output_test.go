package engine

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

const stamp = "2026-01-02T03:04:05.000000Z "

var _ = Describe("mount-s3's log", func() {
	var notices []protocol.Notice
	var m *mountpoint
	BeforeEach(func() {
		notices = nil
		config := configOf(v1alpha1.EngineMountpoint, nil, "prefix=p")
		config.Redact, config.Notify = strings.Clone, func(n protocol.Notice) { notices = append(notices, n) }
		m = newMountpoint(&Engine{config: config})
	})

	It("yields a file's name, whatever it holds", func() {
		m.read([]byte(stamp + ` WARN ThreadId(06) unlink{req=1 parent=2 name="a \"}: b=é" pid=7}: mountpoint_s3_fs::fuse: unlink failed with errno 1: Deletes are disabled.`))
		Expect(notices).To(ConsistOf(And(HaveField("File", `a "}: b=é`), HaveField("Message", HaveSuffix("allow-delete")))))
	})

	It("makes no notice of what programs try in passing", func() {
		m.read([]byte(stamp + ` WARN ThreadId(09) getxattr{req=28 ino=4 name="security.capability" pid=69}: mountpoint_s3_fs::fuse: getxattr failed: operation not supported by Mountpoint`))
		Expect(notices).To(BeEmpty())
	})

	It("counts only requests that the store took, and hides them", func() {
		upload := func(message string) string {
			return m.read([]byte(stamp + `DEBUG ThreadId(11) put_object{id=12 bucket="b" key="p/big"}: mountpoint_s3_client::s3_crt_client: ` + message))
		}
		Expect(upload("new request")).To(BeEmpty())
		upload(`S3 request finished operation_name="UploadPart"`)
		upload(`S3 request failed operation_name="UploadPart"`)
		upload(`S3 request finished operation_name="AbortMultipartUpload"`)
		Expect(m.inFlight).To(ConsistOf("big"))
		Expect(m.progress).To(BeEquivalentTo(1))
		upload("meta request result: MetaRequestResult")
		Expect(m.inFlight).To(BeEmpty())
	})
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

// Mountpoint hangs in its exit only now and then, so a script stands in for it.
var _ = Describe("An engine's end", func() {
	run := func(script string) *Engine {
		dir := GinkgoT().TempDir()
		Expect(os.WriteFile(filepath.Join(dir, "mount-s3"), []byte("#!/bin/sh\n"+script), 0o700)).To(Succeed())
		config := configOf(v1alpha1.EngineMountpoint, nil)
		config.RunDir, config.Output, config.Env = dir, io.Discard, []string{"PATH=" + os.Getenv("PATH")}
		config.Redact = func(line string) string { return strings.ReplaceAll(line, "hunter2", "hidden") }
		GinkgoT().Setenv("PATH", dir)
		e, err := Start(config, nil)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(e.Kill)
		Eventually(e.Done()).Should(BeClosed())
		Expect(e.Uploads(context.Background())).To(BeZero())
		return e
	}

	It("is forced when it hangs without workers", func() {
		e := run("echo '" + stamp + " INFO ThreadId(01) mountpoint_s3_fs::fuse::session: received interrupt signal, shutting down Mountpoint'; exec sleep 600")
		Expect(e.Exit().Cause).To(Equal("mount-s3 stopped serving and hung in its exit"))
	})

	It("comes with its last lines, cut and without secrets", func() {
		e := run("seq 20; head -c 100000 /dev/zero | tr '\\0' x; echo; echo '    2: bad key hunter2.' >&2; exit 1")
		Expect(e.Exit()).To(And(HaveField("Cause", "mount-s3 exited with exit code 1"), HaveField("LastLines", HaveLen(protocol.MaxLines))))
		Expect(e.Exit().LastLines[protocol.MaxLines-2]).To(HaveLen(maxLineLength))
		Expect(e.Complaint()).To(Equal("bad key hidden"))
	})

	It("is not reached without the program", func() {
		GinkgoT().Setenv("PATH", GinkgoT().TempDir())
		Expect(Start(configOf(v1alpha1.EngineMountpoint, nil), nil)).Error().To(MatchError(ContainSubstring("has no mount-s3")))
	})
})
