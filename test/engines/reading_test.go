package engines

import (
	"context"
	"crypto/md5"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/preload"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const mib = 1 << 20

func md5sum(content []byte) string { return fmt.Sprintf("%x  -", md5.Sum(content)) }

// setReadAhead does as the plugin does, and returns the mount's device.
func (p *pod) setReadAhead() uint64 {
	GinkgoHelper()
	parsed, err := volume.Parse(p.source)
	Expect(err).NotTo(HaveOccurred())
	var root unix.Stat_t
	Expect(unix.Stat(p.dir, &root)).To(Succeed())
	Expect(fuse.SetReadAhead("/sys", root.Dev, parsed.Reading.ReadAhead)).To(Succeed())
	Expect(fuse.SetQueue(root.Dev, volume.ReadQueue)).To(Succeed())
	return root.Dev
}

// marks counts the files whose opens this process holds. Each descriptor of the gate shows them all.
func marks() (count int) {
	files, _ := filepath.Glob("/proc/self/fdinfo/*")
	for _, file := range files {
		info, _ := os.ReadFile(file)
		count = max(count, strings.Count(string(info), "fanotify ino:"))
	}
	return count
}

var _ = describeEngines("A cached volume", []v1alpha1.Engine{mountpoint}, func(engine v1alpha1.Engine) {
	var (
		p       *pod
		proxy   *testenv.Proxy
		distant *testenv.Distant
		stop    context.CancelFunc
	)
	BeforeEach(func() {
		proxy = testenv.StartProxy("127.0.0.1", store.Endpoint)
		distant = proxy.Distant(store)
		p = newPod(engine, "allow-other")
		p.source.S3.Endpoint = proxy.URL
		p.source.Attributes["cache"], p.source.Attributes["storeGuard"] = "emptyDir", "false"
	})
	// mount does as the plugin does, and returns the preload for the caller to run.
	mount := func(patterns string, capacity int64) func() v1alpha1.PreloadStatus {
		GinkgoHelper()
		p.source.Attributes["preload"] = patterns
		parsed, err := volume.Parse(p.source)
		Expect(err).NotTo(HaveOccurred())
		p.mount()
		p.setReadAhead()
		ctx, cancel := context.WithCancel(context.Background())
		stop = cancel
		return func() v1alpha1.PreloadStatus {
			plan := preload.Plan{Patterns: parsed.Reading.Preload, Capacity: capacity, Disk: filepath.Join(p.root, "cache")}
			return preload.Run(ctx, p.dir, plan, func(v1alpha1.PreloadStatus) {}, GinkgoLogr)
		}
	}

	// standBy starts a shell for one script. A shell that started later would close its copies of the preload's
	// descriptors, and so wait for the preload's reads.
	standBy := func() func(string) *gexec.Session {
		GinkgoHelper()
		shell := p.shell(`read -r script; eval "$script"`)
		input, err := shell.StdinPipe()
		Expect(err).NotTo(HaveOccurred())
		session, err := gexec.Start(shell, GinkgoWriter, GinkgoWriter)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func() { _ = input.Close() })
		return func(script string) *gexec.Session {
			Expect(fmt.Fprintln(input, script)).Error().NotTo(HaveOccurred())
			return session
		}
	}

	// holdReads notes the reads of all other files, and has them stand still until proceed is closed.
	holdReads := func(except ...string) (asked chan string, proceed chan struct{}) {
		asked, proceed = make(chan string, 100), make(chan struct{})
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Header.Get("Range") != "" && !slices.Contains(except, filepath.Base(r.URL.Path)) {
				asked <- r.URL.Path
				select {
				case <-proceed:
				case <-r.Context().Done():
				}
			}
			distant.Serve(w, r, next)
		})
		return asked, proceed
	}

	It("preloads the files that match, once, and no other", func() {
		const size = 40*mib + 12345
		model := distant.Put(p.bucket, "a b/deep/model.bin", size)
		distant.Put(p.bucket, "config.json", 100)
		distant.Put(p.bucket, "empty.json", 0)
		distant.Put(p.bucket, "a b/other.json", mib)
		Expect(mount("*.json, **/*.bin", 1<<30)()).To(Equal(v1alpha1.PreloadStatus{
			Phase: v1alpha1.PreloadComplete, Files: 3, TotalFiles: 3, Bytes: size + 100, TotalBytes: size + 100,
		}))
		Expect(distant.Fetched()).To(BeEquivalentTo(size + 100))
		// The engine writes its cache behind the reads.
		Eventually(p.sh).WithArguments("find ../cache -type f -name '0*' | wc -l").Should(Equal("42"))
		Expect(p.sh("cat config.json >/dev/null; md5sum <'a b/deep/model.bin'")).To(Equal(md5sum(model)))
		Expect(distant.Fetched()).To(BeZero())
	})

	DescribeTable("says while a reader has the only open file", func(options []string) {
		p.source.MountOptions = append(p.source.MountOptions, options...)
		distant.Put(p.bucket, "file", mib)
		p.mount()
		oneFile := func() bool { return p.state().OneFile }
		Expect(oneFile()).To(BeFalse())
		reader, err := os.Open(filepath.Join(p.dir, "file"))
		Expect(err).NotTo(HaveOccurred())
		defer func() { _ = reader.Close() }()
		Eventually(oneFile).Should(BeTrue())
		writer, err := os.Create(filepath.Join(p.dir, "new"))
		Expect(err).NotTo(HaveOccurred())
		Eventually(oneFile).Should(BeFalse())
		Expect(writer.Close()).To(Succeed())
		Eventually(oneFile).Should(BeTrue())
		second, err := os.Open(reader.Name())
		Expect(err).NotTo(HaveOccurred())
		Eventually(oneFile).Should(BeFalse())
		Expect(second.Close()).To(Succeed())
		Eventually(oneFile).Should(BeTrue())
		Expect(reader.Close()).To(Succeed())
		Eventually(oneFile).Should(BeFalse())
		Expect(strings.Contains(string(p.log.Contents()), "DEBUG")).To(Equal(options != nil))
	}, Entry("and keeps that out of the log", nil), Entry("with the option debug", []string{"debug"}))

	It("takes larger requests where the kernel offers them, and leaves the node's limit as it was", func() {
		const size, limitPath = 32 * mib, "/proc/sys/fs/fuse/max_pages_limit"
		before, older := os.ReadFile(limitPath)
		content := distant.Put(p.bucket, "file", size)
		p.mount()
		after, _ := os.ReadFile(limitPath)
		Expect(after).To(Equal(before))
		Expect(p.sh("dd if=file bs=8M iflag=direct status=none | md5sum; dd if=file of=copy bs=8M iflag=direct conv=fsync status=none")).To(Equal(md5sum(content)))
		Expect(p.object("copy")()).To(WithTransform(md5sum, Equal(md5sum(content))))
		// Each of the two passes can end with a read beyond the file, and an unaligned buffer adds one to each block.
		requests := BeNumerically("~", 2*size/(4*mib), 10)
		if older != nil {
			requests = BeNumerically("~", 2*size/mib, 10)
		}
		Eventually(p.usage).Should(And(HaveField("Sent", BeEquivalentTo(size)), HaveField("Reads", requests)))
	})

	Context("whose preload waits for the store", func() {
		const size = 20 * mib
		var (
			last              []byte
			asked             chan string
			proceed           chan struct{}
			outcome           chan v1alpha1.PreloadStatus
			start, startOther func(script string) *gexec.Session
		)
		// The first four files take every slot, and stand still until proceed is closed.
		BeforeEach(func() {
			for i := range 5 {
				last = distant.Put(p.bucket, fmt.Sprint("shard", i), size)
			}
			run := mount("**", 1<<30)
			start, startOther = standBy(), standBy()
			asked, proceed = holdReads("shard4")
			outcome = make(chan v1alpha1.PreloadStatus, 1)
			go func() { outcome <- run() }()
			Eventually(asked).Should(HaveLen(4))
			Eventually(marks).Should(Equal(5))
		})

		It("fetches first a file that a reader opens, and fetches none twice", func() {
			reader := start("cat shard0 >/dev/null")
			other := startOther("md5sum <shard4")
			Eventually(other).Should(gexec.Exit(0))
			Expect(other.Out.Contents()).To(ContainSubstring(md5sum(last)))
			Expect(asked).To(HaveLen(4), "the reader has started a stream of its own")
			close(proceed)
			Eventually(reader).Should(gexec.Exit(0))
			Eventually(outcome).Should(Receive(And(HaveField("Phase", v1alpha1.PreloadComplete), HaveField("Bytes", BeEquivalentTo(5*size)))))
			// A reader can be a block or two ahead of the engine's writes to its cache.
			Expect(distant.Fetched()).To(BeNumerically("<", 6*size))
			Expect(marks()).To(BeZero())
		})

		It("lets a file be overwritten once it has read it", func() {
			writer := start("echo new >shard0")
			Consistently(writer).ShouldNot(gexec.Exit())
			close(proceed)
			Eventually(writer).Should(gexec.Exit(0))
			Expect(p.object("shard0")()).To(BeEquivalentTo("new\n"))
			Eventually(outcome).Should(Receive())
		})

		It("lets its readers go when it is stopped", func() {
			reader := start(": <shard0")
			Consistently(reader).ShouldNot(gexec.Exit())
			stop()
			Eventually(reader).Should(gexec.Exit(0))
			close(proceed)
			Eventually(outcome).Should(Receive())
		})

		It("ends, and holds no reader, when the engine dies", func() {
			reader := start(": <shard0")
			Consistently(reader).ShouldNot(gexec.Exit())
			p.signal(unix.SIGKILL)
			Eventually(reader).Should(gexec.Exit(1))
			Eventually(outcome).Should(Receive(HaveField("Phase", v1alpha1.PreloadIncomplete)))
			close(proceed)
		})
	})

	DescribeTable("holds the readers of small files too", func(ttl string) {
		const files = 8
		p.source.MountOptions = append(p.source.MountOptions, "metadata-ttl="+ttl)
		for i := range files {
			distant.Put(p.bucket, fmt.Sprint("small", i), 1000)
		}
		run := mount("**", 1<<30)
		start := standBy()
		asked, proceed := holdReads()
		outcome := make(chan v1alpha1.PreloadStatus, 1)
		go func() { outcome <- run() }()
		Eventually(asked).Should(HaveLen(files))
		Eventually(marks).Should(Equal(files))
		reader := start("for file in small*; do cat $file & done | wc -c")
		Consistently(asked, time.Second).Should(HaveLen(files), "a reader has asked for its file itself")
		close(proceed)
		Eventually(reader).Should(gexec.Exit(0))
		Expect(string(reader.Out.Contents())).To(Equal("8000\n"))
		Eventually(outcome).Should(Receive(HaveField("Phase", v1alpha1.PreloadComplete)))
	}, Entry("with cached metadata", "60"), Entry("without", "minimal"))

	It("serves an object that has changed since its preload within metadata-ttl", func() {
		p.source.MountOptions = append(p.source.MountOptions, "metadata-ttl=1")
		old := distant.Put(p.bucket, "model", 2*mib)
		Expect(mount("model", 1<<30)()).To(HaveField("Phase", v1alpha1.PreloadComplete))
		Expect(p.sh("md5sum <model")).To(Equal(md5sum(old)))
		changed := distant.Put(p.bucket, "model", 2*mib)
		time.Sleep(1100 * time.Millisecond)
		Expect(p.sh("md5sum <model")).To(Equal(md5sum(changed)))
	})

	It("says when nothing matches, when the cache is too small, and when a file cannot be read", func() {
		distant.Put(p.bucket, "dir/large", 3*mib)
		distant.Put(p.bucket, "dir/small", mib)
		incomplete := func(text string) OmegaMatcher {
			return And(HaveField("Phase", v1alpha1.PreloadIncomplete), HaveField("Message", ContainSubstring(text)))
		}
		Expect(mount("large", 1<<30)()).To(incomplete("no file matches"))
		Expect(mount("dir", 2*mib)()).To(And(incomplete("take 4.0 MiB and the cache holds 2.0 MiB, so 1 of them"), HaveField("Files", BeEquivalentTo(1))))
		Expect(distant.Fetched()).To(BeEquivalentTo(mib))

		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Header.Get("Range") != "" {
				testenv.WriteS3Error(w, http.StatusForbidden, "AccessDenied")
				return
			}
			next.ServeHTTP(w, r)
		})
		Expect(mount("dir", 1<<30)()).To(incomplete("2 files could not be read: input/output error"))
	})

	Context("whose cache has no size", func() {
		var disk string
		BeforeEach(func() {
			disk = filepath.Join(p.root, "cache")
			Expect(unix.Mount("disk", disk, "tmpfs", 0, "size=64m")).To(Succeed())
			DeferCleanup(unix.Unmount, disk, unix.MNT_DETACH)
			distant.Put(p.bucket, "model", 32*mib)
		})

		It("needs no room for files that an earlier plugin has preloaded", func() {
			run := mount("**", 0)
			Expect(run()).To(HaveField("Phase", v1alpha1.PreloadComplete))
			Eventually(p.sh).WithArguments("find ../cache -type f -name '0*' | wc -l").Should(Equal("32"))
			Expect(run()).To(HaveField("Phase", v1alpha1.PreloadComplete))
		})

		It("stops its preload when others fill the disk", func() {
			run := mount("**", 0)
			asked, proceed := holdReads()
			outcome := make(chan v1alpha1.PreloadStatus, 1)
			go func() { outcome <- run() }()
			Eventually(asked).ShouldNot(BeEmpty())
			Expect(os.WriteFile(filepath.Join(disk, "other"), make([]byte, 54*mib), 0o600)).To(Succeed())
			close(proceed)
			Eventually(outcome).Should(Receive(And(HaveField("Phase", v1alpha1.PreloadIncomplete),
				HaveField("Message", HavePrefix("less than 17% of the node's disk is free, so the preload stopped after 512.0 KiB of 32.0 MiB;")))))
			Expect(distant.Fetched()).To(BeNumerically("<", 32*mib))
		})
	})

	It("reports its cache hits, and keeps its metrics out of the log", func() {
		distant.Put(p.bucket, "file", mib)
		p.mount()
		p.sh("cat file >/dev/null")
		Eventually(p.sh).WithArguments("find ../cache -type f -name '0*' | wc -l").Should(Equal("1"))
		p.sh("cat file >/dev/null")
		Eventually(func(g Gomega) {
			usage := p.usage()
			g.Expect(usage.CacheHits).To(And(BeNumerically(">", 0), BeNumerically("<", usage.Reads)))
			g.Expect(usage.Received).To(BeEquivalentTo(mib))
		}).Should(Succeed())
		Expect(string(p.log.Contents())).NotTo(ContainSubstring("request_count"))
	})
})

var _ = describeEngines("A volume with a read-ahead", all, func(engine v1alpha1.Engine) {
	It("reads and writes whole files", func() {
		proxy := testenv.StartProxy("127.0.0.1", store.Endpoint)
		p := newPod(engine)
		content := proxy.Distant(store).Put(p.bucket, "file", 24*mib+1)
		p.source.S3.Endpoint, p.source.Attributes["readAhead"] = proxy.URL, "16Mi"
		p.mount()
		device := p.setReadAhead()
		Expect(os.ReadFile(fmt.Sprintf("/sys/class/bdi/0:%d/read_ahead_kb", unix.Minor(device)))).To(BeEquivalentTo("16384\n"))
		Expect(p.sh("md5sum <file; cat file >copy")).To(Equal(md5sum(content)))
		Eventually(func() (string, error) {
			stored, err := p.object("copy")()
			return md5sum(stored), err
		}).Should(Equal(md5sum(content)))
	})
})
