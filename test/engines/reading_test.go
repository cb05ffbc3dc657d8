package engines

import (
	"context"
	"crypto/md5"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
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
	Expect(fuse.SetReadAhead("/sys", root.Dev, parsed.Reading.ReadAhead, volume.ReadQueue)).To(Succeed())
	return root.Dev
}

// marks counts the files whose opens this process holds.
func marks() (count int) {
	files, _ := filepath.Glob("/proc/self/fdinfo/*")
	for _, file := range files {
		info, _ := os.ReadFile(file)
		count += strings.Count(string(info), "fanotify ino:")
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
			return preload.Run(ctx, p.dir, preload.Plan{Patterns: parsed.Reading.Preload, Capacity: capacity}, func(v1alpha1.PreloadStatus) {}, GinkgoLogr)
		}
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

	Context("whose preload waits for the store", func() {
		const size = 20 * mib
		var (
			last    []byte
			asked   chan string
			proceed chan struct{}
			outcome chan v1alpha1.PreloadStatus
			// Each runs one script. A shell that started later would close its copies of the preload's descriptors,
			// and so wait for the preload's reads.
			start, startOther func(script string) *gexec.Session
		)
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
		// The first four files take every slot, and stand still until proceed is closed.
		BeforeEach(func() {
			for i := range 5 {
				last = distant.Put(p.bucket, fmt.Sprint("shard", i), size)
			}
			run := mount("**", 1<<30)
			start, startOther = standBy(), standBy()
			asked, proceed, outcome = make(chan string, 100), make(chan struct{}), make(chan v1alpha1.PreloadStatus, 1)
			proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Header.Get("Range") != "" && !strings.HasSuffix(r.URL.Path, "shard4") {
					asked <- r.URL.Path
					select {
					case <-proceed:
					case <-r.Context().Done():
					}
				}
				distant.Serve(w, r, next)
			})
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
