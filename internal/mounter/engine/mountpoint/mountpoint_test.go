package mountpoint

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/sizelimit"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

var _ = Describe("mount-s3's arguments", func() {
	It("have one argument for each option, no --read-only, and the driver's own paths", func() {
		config := configOf(nil, "ro", "prefix a --b/", "cache /etc", "max-cache-size 5", "future x y", "no-log", "region r", "user-agent-prefix mine")
		Expect(arguments(config, 1)).To(Equal([]string{
			"--foreground", "--log-metrics", "--prefix=a --b/", "--region=r", "--user-agent-prefix=agent", "--cache=/cache", "--max-cache-size=5", "--max-threads=144",
			"--allow-root", "--dir-mode=755", "--file-mode=644", "--future=x y", "--", "bucket", "/dev/fd/3",
		}))
	})

	It("give group 0 its rights without --gid=0", func() {
		config := configOf(new(int64(0)), "file-mode=640")
		Expect(accessOptions(config.Volume.Access, 0)).To(Equal(volume.Options{{Name: "allow-other"}, {Name: "dir-mode", Value: "770"}, {Name: "file-mode", Value: "640"}}))
		Expect(accessOptions(config.Volume.Access, 7)).To(Equal(volume.Options{{Name: "allow-other"}, {Name: "dir-mode", Value: "777"}, {Name: "file-mode", Value: "644"}}))
	})
})

const stamp = "2026-01-02T03:04:05.000000Z "

var _ = Describe("mount-s3's log", func() {
	var notices []protocol.Notice
	var m *mountpoint
	BeforeEach(func() {
		notices = nil
		config := configOf(nil, "prefix=p")
		config.Redact, config.Notify = strings.Clone, func(n protocol.Notice) { notices = append(notices, n) }
		m = &mountpoint{Engine: &engine.Engine{Config: config}, files: newOpenFiles()}
	})

	DescribeTable("tells whether a file that a full volume has refused was closed without a write", func(call string, closed bool) {
		arrived := map[string]bool{}
		m.Limit, m.RefusalArrived = &sizelimit.Limit{}, func(key string, closed bool) { arrived[key] = closed }
		const refusal = "the volume is full, so the store guard does not begin [p%2Fa+b]"
		m.Read([]byte(stamp + ` WARN ThreadId(10) put_object{id=20}: mountpoint_s3_client::s3_crt_client: error=Forbidden("` + refusal + `") meta request failed`))
		Expect(arrived).To(BeEmpty())
		m.Read([]byte(stamp + " WARN ThreadId(06) " + call + "{req=1 ino=2}: mountpoint_s3_fs::fuse: " + call +
			" failed with errno 5: put request failed: Forbidden: " + refusal))
		Expect(arrived).To(Equal(map[string]bool{"p/a b": closed}))
		Expect(notices).To(BeEmpty())
	}, Entry(nil, "release", true), Entry(nil, "open", true), Entry(nil, "write", false), Entry(nil, "fsync", false))

	It("yields a file's name, whatever it holds", func() {
		m.Read([]byte(stamp + ` WARN ThreadId(06) unlink{req=1 parent=2 name="a \"}: b=é" pid=7}: mountpoint_s3_fs::fuse: unlink failed with errno 1: Deletes are disabled.`))
		Expect(notices).To(ConsistOf(And(HaveField("File", `a "}: b=é`), HaveField("Message", HaveSuffix("allow-delete")))))
	})

	It("tells of the limit on files that are open for writing", func() {
		m.Read([]byte(stamp + ` WARN ThreadId(06) open{req=1 ino=2 pid=7 name="a"}: mountpoint_s3_fs::fuse: open failed with errno 12: any text`))
		Expect(notices).To(ConsistOf(HaveField("Message", HaveSuffix("raise the mount pod's memory limit"))))
	})

	Context("of a volume that is read in turn", func() {
		var told []bool
		opened := func(kind, handle string) string {
			// A file's name is not taken for a handle.
			return m.Read([]byte(stamp + `DEBUG ThreadId(06) open{req=1 ino=2 pid=7 name="fh=9 "}: mountpoint_s3_fs::fs: new ` + kind + ` file handle created fh=` + handle + ` ino=2`))
		}
		released := func(handle string) string {
			return m.Read([]byte(stamp + `DEBUG ThreadId(06) release{req=1 ino=2 fh=` + handle + ` pid=0}: mountpoint_s3_fs::fuse: New request`))
		}
		counted := func(kind, count string) {
			m.Read([]byte(stamp + " INFO ThreadId(02) mountpoint_s3_fs::metrics: fs.current_handles[type=" + kind + "]: " + count))
		}
		BeforeEach(func() {
			told = nil
			m.Volume.Reading.InTurn, m.OneFile = true, func(one bool) { told = append(told, one) }
		})

		It("tells of one reader until no file has been open for a while", func() {
			Expect(opened("Read", "1") + released("1") + opened("Read", "2") + released("2")).To(BeEmpty())
			Expect(told).To(Equal([]bool{true}))
			counted("read", "0")
			Expect(told).To(Equal([]bool{true, false}))
		})

		It("tells at once of a second reader and of its end", func() {
			opened("Read", "1")
			opened("Read", "2")
			released("1")
			Expect(told).To(Equal([]bool{true, false, true}))
		})

		It("tells of no reader until a writer's upload has ended", func() {
			opened("Write", "1")
			opened("Read", "2")
			released("1")
			counted("read", "1")
			Expect(told).To(BeEmpty())
			counted("write", "0")
			Expect(told).To(Equal([]bool{true}))
		})

		It("does not follow each of many short opens, and catches up afterwards", func() {
			opened("Read", "1")
			for range 1000 {
				opened("Read", "2")
				Expect(told[len(told)-1]).To(BeFalse())
				released("2")
			}
			Expect(len(told)).To(BeNumerically("<", 200))
			counted("read", "1")
			Expect(told[len(told)-1]).To(BeTrue())
		})
	})

	It("makes no notice of what programs try in passing", func() {
		m.Read([]byte(stamp + ` WARN ThreadId(09) getxattr{req=28 ino=4 name="security.capability" pid=69}: mountpoint_s3_fs::fuse: getxattr failed: operation not supported by Mountpoint`))
		Expect(notices).To(BeEmpty())
	})
})

var _ = Describe("Progress without the guard", func() {
	It("is seen in a process whose threads have other names", func() {
		before := bytesReceived(os.Getpid())
		Expect(os.ReadFile("/proc/self/status")).NotTo(BeEmpty())
		Expect(bytesReceived(os.Getpid())).To(BeNumerically(">", before))
	})
})

// Mountpoint hangs in its exit only now and then, so a script stands in for it.
var _ = Describe("An engine's end", func() {
	run := func(script string) *engine.Engine {
		dir := GinkgoT().TempDir()
		Expect(os.WriteFile(filepath.Join(dir, "mount-s3"), []byte("#!/bin/sh\n"+script), 0o700)).To(Succeed())
		config := configOf(nil)
		config.RunDir, config.Output, config.Env = dir, io.Discard, []string{"PATH=" + os.Getenv("PATH")}
		config.Redact = func(line string) string { return strings.ReplaceAll(line, "hunter2", "hidden") }
		GinkgoT().Setenv("PATH", dir)
		e, err := engine.Start(Driver, config, nil)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(e.Kill)
		Eventually(e.Done(), 30*time.Second).Should(BeClosed())
		Expect(e.Dialect.Uploads(context.Background())).To(BeZero())
		return e
	}

	It("is forced when it hangs without workers", func() {
		e := run("echo '" + stamp + " INFO ThreadId(01) mountpoint_s3_fs::fuse::session: received interrupt signal, shutting down Mountpoint'; exec sleep 600")
		Expect(e.Exit().Cause).To(Equal("mount-s3 stopped serving and hung in its exit"))
	})

	It("comes with its last lines, cut and without secrets", func() {
		e := run("seq 20; head -c 100000 /dev/zero | tr '\\0' x; echo; echo '    2: bad key hunter2.' >&2; exit 1")
		Expect(e.Exit()).To(And(HaveField("Cause", "mount-s3 exited with exit code 1"), HaveField("LastLines", HaveLen(protocol.MaxLines))))
		Expect(e.Exit().LastLines[protocol.MaxLines-2]).To(HaveLen(16 << 10))
		Expect(e.Complaint()).To(Equal("bad key hidden"))
	})

	It("is not reached without the program", func() {
		GinkgoT().Setenv("PATH", GinkgoT().TempDir())
		Expect(engine.Start(Driver, configOf(nil), nil)).Error().To(MatchError(ContainSubstring("has no mount-s3")))
	})
})
