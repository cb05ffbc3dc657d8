package engines

import (
	"bytes"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

func behindProxy(p *pod) *testenv.Proxy {
	proxy := testenv.StartProxy("127.0.0.1", store.Endpoint)
	p.source.S3.Endpoint = proxy.URL
	return proxy
}

func onPut(proxy *testenv.Proxy, fault testenv.Interceptor) {
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut {
			fault(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// trickle takes uploads at 1 MiB a second until fast is closed, and completes none before then.
func trickle(proxy *testenv.Proxy, fast <-chan struct{}) {
	onPut(proxy, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		var body bytes.Buffer
		for err := error(nil); err == nil; {
			_, err = io.CopyN(&body, r.Body, 64<<10)
			select {
			case <-fast:
			case <-time.After(60 * time.Millisecond):
			}
		}
		<-fast
		r.Body = io.NopCloser(&body)
		next.ServeHTTP(w, r)
	})
}

func (p *pod) inBackground(script string) {
	GinkgoHelper()
	cmd := p.shell(script)
	Expect(cmd.Start()).To(Succeed())
	go func() { _ = cmd.Wait() }()
}

var _ = describeEngines("Uploads", all, func(engine v1alpha1.Engine) {
	for _, guard := range []string{"true", "false"} {
		if engine == rclone && guard == "true" || engine == s3fs && guard == "false" {
			continue
		}
		It("show progress within one slow part, after a failed request too, with storeGuard "+guard, func() {
			p := newPod(engine, "write-part-size=32Mi")
			p.source.Attributes["storeGuard"] = guard
			fast, proxy := make(chan struct{}), behindProxy(p)
			retried := make(chan struct{})
			onPut(proxy, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
				_, _ = io.Copy(io.Discard, r.Body)
				trickle(proxy, fast)
				close(retried)
				testenv.WriteS3Error(w, http.StatusInternalServerError, "InternalError")
			})
			p.mount()
			p.inBackground("head -c 30M /dev/zero | tee big >/dev/null")
			Eventually(retried).Should(BeClosed())
			for range 8 {
				Eventually(p.progress).Should(BeNumerically(">", p.progress()))
			}
			close(fast)
			Eventually(p.object("big")).Should(HaveLen(30 << 20))
			Eventually(p.ask).Should(And(HaveField("Pending", 0), HaveField("Names", BeEmpty())))
		})

		It("show progress for small files, and none while the store hangs, with storeGuard "+guard, func() {
			p := newPod(engine)
			p.source.Attributes["storeGuard"] = guard
			proxy := behindProxy(p)
			p.mount()
			p.inBackground("echo first > first")
			Eventually(p.progress).ShouldNot(BeZero())
			Eventually(p.stored).Should(HaveKey("first"))
			held, resume := make(chan struct{}, 1), make(chan struct{})
			defer close(resume)
			onPut(proxy, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
				_, _ = io.Copy(io.Discard, r.Body)
				select {
				case held <- struct{}{}:
				default:
				}
				<-resume
			})
			p.inBackground("echo second > second")
			Eventually(held).Should(Receive())
			// The plugin goes on probing the mount. The last acknowledgement can come a moment late.
			time.Sleep(time.Second)
			Consistently(func() uint64 { Expect(p.statfs()).To(Succeed()); return p.progress() }, 6*time.Second, 500*time.Millisecond).Should(Equal(p.progress()))
		})
	}

	It("show no progress for retries against a store that refuses", func() {
		p := newPod(engine, "aws-max-attempts=20")
		proxy := behindProxy(p)
		var tries atomic.Int64
		onPut(proxy, func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			_, _ = io.Copy(io.Discard, r.Body)
			tries.Add(1)
			testenv.WriteS3Error(w, http.StatusInternalServerError, "InternalError")
		})
		p.mount()
		p.inBackground("head -c 100K /dev/zero | tee file >/dev/null")
		Eventually(p.ask).Should(HaveField("Names", ConsistOf("file")))
		Eventually(func() int64 { p.ask(); return tries.Load() }).Should(BeNumerically(">", 3))
		progress, before := p.progress(), tries.Load()
		Eventually(func() int64 {
			Expect(p.progress()).To(Equal(progress))
			return tries.Load()
		}).Should(BeNumerically(">", before))
	})

	It("tell of a file that is not stored although the shell has seen no error", func() {
		p := newPod(engine)
		behindProxy(p).RefuseUploadsWith(http.StatusForbidden, "AccessDenied")
		p.mount()
		p.sh(": > empty")
		kind := map[v1alpha1.Engine]protocol.NoticeKind{mountpoint: protocol.UploadFailed, s3fs: protocol.Refused, rclone: protocol.Refused}[engine]
		Eventually(p.notices).Should(And(notice(kind, "the store denies access"), ContainElement(HaveField("File", "empty"))))
	})
})

var _ = describeEngines("Uploads", []v1alpha1.Engine{rclone}, func(engine v1alpha1.Engine) {
	It("count a file that is still open", func() {
		p := newPod(engine, "prefix=a/b")
		p.mount()
		writer := p.shell("mkdir dir; exec > dir/open; echo -n text; read -r || true")
		input, err := writer.StdinPipe()
		Expect(err).NotTo(HaveOccurred())
		Expect(writer.Start()).To(Succeed())
		Eventually(p.ask).Should(And(HaveField("Pending", 1), HaveField("Names", ConsistOf("dir/open"))))
		Expect(input.Close()).To(Succeed())
		Expect(writer.Wait()).To(Succeed())
		Eventually(p.ask).Should(HaveField("Pending", 0))
		Expect(p.object("a/b/dir/open")()).To(BeEquivalentTo("text"))
	})

	// unsent leaves a file that rclone cannot store until the proxy is restored.
	unsent := func(p *pod) *testenv.Proxy {
		proxy := behindProxy(p)
		proxy.RefuseUploadsWith(http.StatusForbidden, "AccessDenied")
		p.mount()
		p.sh("echo -n text > file")
		Eventually(p.notices).Should(notice(protocol.Refused, "not stored yet"))
		return proxy
	}
	crash := func(p *pod) {
		p.signal(unix.SIGKILL)
		Eventually(p.state).Should(HaveField("Phase", protocol.Exited))
	}

	It("outlast a SIGTERM to the mounter and to the engine, a failed start and a second mount", func() {
		p := newPod(engine)
		p.release()
		p.abandonAfter = time.Millisecond
		p.run()
		proxy := unsent(p)
		p.terminate()
		p.signal(unix.SIGTERM)
		Consistently(p.state, 500*time.Millisecond).Should(HaveField("Phase", protocol.Serving))
		crash(p)
		proxy.Cut()
		p.cause()
		Consistently(p.ended, 2*time.Second).ShouldNot(BeClosed())
		proxy.RefuseUploadsWith(http.StatusForbidden, "AccessDenied")
		p.mount()
		proxy.Restore()
		p.mount()
		Expect(p.stored()).To(HaveKeyWithValue("file", "text"))
		p.signal(unix.SIGKILL)
		Eventually(p.ended).Should(BeClosed())
	})

	It("are found under a prefix that rclone spells otherwise on disk", func() {
		p := newPod(engine, "prefix=a‛b／c␀/")
		unsent(p)
		crash(p)
		Expect(p.state().Uploads).To(And(HaveField("Pending", 1), HaveField("Names", ConsistOf("file"))))
	})

	It("resume when a crash has torn the record of a file", func() {
		p := newPod(engine)
		proxy := unsent(p)
		crash(p)
		Expect(os.Truncate(filepath.Join(p.root, "rclone/vfsMeta/store", p.bucket, "file"), 0)).To(Succeed())
		proxy.Restore()
		p.mount()
		Expect(p.stored()).To(HaveKeyWithValue("file", "text"))
	})

	DescribeTable("that resume after a crash can then be appended to and deleted", func(outlast bool) {
		p := newPod(engine, "metadata-ttl=indefinite")
		proxy := unsent(p)
		p.sh("echo -n text > doomed")
		crash(p)
		if !outlast {
			proxy.Restore()
		}
		p.mount()
		p.sh("ls")
		proxy.Restore()
		Expect(p.stored()).To(HaveLen(2))
		// The mounter lists their directory again just after the upload.
		p.sh("sleep 1; echo -n ' and more' >> file; rm doomed")
		Expect(p.stored()).To(Equal(map[string]string{"file": "text and more"}))
	},
		Entry("if the store takes them at once", false),
		Entry("if it takes them later", true),
	)

	It("are unknown, and not 0 to an older plugin, while the engine is frozen", func() {
		p := newPod(engine)
		p.mount()
		p.signal(unix.SIGSTOP)
		Expect(p.ask()).To(And(HaveField("Verdict()", protocol.UploadsUnknown), HaveField("Pending", 1), HaveField("Lingering", 1)))
		p.signal(unix.SIGCONT)
		Expect(p.ask().Verdict()).To(Equal(protocol.UploadsNone))
	})

	It("resume after a crash of the engine, and after a restart of the mounter", func() {
		p := newPod(engine)
		proxy := behindProxy(p)
		proxy.RefuseUploadsWith(http.StatusForbidden, "AccessDenied")
		p.mount()
		p.sh("echo -n one > first")
		Eventually(p.notices).Should(notice(protocol.Refused, "not stored yet"))
		p.signal(unix.SIGKILL)
		Eventually(p.state).Should(And(HaveField("Phase", protocol.Exited), HaveField("Uploads.Names", ConsistOf("first"))))
		p.mount()
		Expect(p.sh("cat first; echo -n two > second")).To(Equal("one"))
		Eventually(p.log).Should(gbytes.Say("second: vfs cache: failed to upload"))

		p.release()
		proxy.Restore()
		p.run()
		Expect(p.ask().Pending).To(Equal(2))
		p.mount()
		Eventually(p.ask).Should(HaveField("Pending", 0))
		Expect(p.object("first")()).To(BeEquivalentTo("one"))
		Expect(p.object("second")()).To(BeEquivalentTo("two"))
	})
})
