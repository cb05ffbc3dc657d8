package engines

import (
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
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

func isListing(r *http.Request) bool { return r.URL.Query().Has("list-type") }

// delay takes uploads late. It reads listings at once, and delivers them late.
func delay(proxy *testenv.Proxy, uploads, listings time.Duration) {
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPut {
			time.Sleep(uploads)
		}
		answer := httptest.NewRecorder()
		next.ServeHTTP(answer, r)
		if isListing(r) {
			time.Sleep(listings)
		}
		maps.Copy(w.Header(), answer.Header())
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
	})
}

// crashWithUnsentFiles kills the engine once the store has refused an upload.
func (p *pod) crashWithUnsentFiles() {
	GinkgoHelper()
	Eventually(p.notices).Should(notice(protocol.Refused, "not stored yet"))
	p.signal(unix.SIGKILL)
	Eventually(p.state).Should(HaveField("Phase", protocol.Exited))
}

var _ = describeEngines("An append", []v1alpha1.Engine{rclone}, func(engine v1alpha1.Engine) {
	DescribeTable("is kept when the next one has to list the directory during its upload", func(script string) {
		p := newPod(engine)
		store.Put(p.bucket, "log", []byte("1"))
		proxy := behindProxy(p)
		p.mount()
		p.sh("cat log")
		delay(proxy, time.Second, 1500*time.Millisecond)
		p.sh(script + "; sleep 1.4; echo -n 3 >> log")
		Expect(p.stored()).To(Equal(map[string]string{"log": "123"}))
	},
		Entry("as the listing has just expired", "echo -n 2 >> log"),
		Entry("as it expired while the file was open", "{ echo -n 2; sleep 2; } >> log"),
	)

	It("whose upload ends during the file's rename is reported", func() {
		p := newPod(engine)
		store.Put(p.bucket, "log", []byte("1"))
		store.Put(p.bucket, "quiet", []byte("1"))
		proxy := behindProxy(p)
		p.mount()
		p.sh("mv quiet quiet.1")
		// Uploads wait for the rename's copy, and the copy waits until they are over.
		copying := make(chan struct{})
		copied := sync.OnceFunc(func() { close(copying) })
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Header.Get("X-Amz-Copy-Source") != "" {
				copied()
				defer GinkgoRecover()
				Eventually(p.ask).Should(HaveField("Pending", 0))
			} else if r.Method == http.MethodPut || r.Method == http.MethodPost {
				<-copying
			}
			next.ServeHTTP(w, r)
		})
		DeferCleanup(copied)
		p.sh("echo -n 2 >> log")
		Eventually(p.ask).Should(HaveField("Pending", 1))
		p.sh("mv log log.1")
		Eventually(p.notices).Should(notice(protocol.UploadFailed, "renamed just as its upload ended"))
		Expect(p.notices()).To(HaveEach(HaveField("File", "log")))
	})

	It("that keeps a directory busy does not hide other clients' files", func() {
		p := newPod(engine)
		p.mount()
		writer := p.shell("until [ -e theirs ]; do echo line >> log; sleep 0.2; done")
		Expect(writer.Start()).To(Succeed())
		Eventually(p.ask).Should(HaveField("Pending", 1))
		store.Put(p.bucket, "theirs", nil)
		ended := make(chan error, 1)
		go func() { ended <- writer.Wait() }()
		Eventually(ended).Should(Receive(Succeed()))
	})

	It("is kept when it follows the late upload of what a crashed engine left", func() {
		p := newPod(engine, "metadata-ttl=indefinite")
		store.Put(p.bucket, "old", []byte("1"))
		proxy := behindProxy(p)
		proxy.RefuseUploadsWith(http.StatusForbidden, "AccessDenied")
		p.mount()
		p.sh("echo -n 2 >> old; echo -n 12 > 'new #1?'")
		p.crashWithUnsentFiles()
		p.mount()
		// Files that are held open need no look-up, and so do not wait for a listing.
		writer, output := p.shell("exec 3>> old 4>> new*; echo open; read -r || true; echo -n 3 >&3; echo -n 3 >&4"), gbytes.NewBuffer()
		writer.Stdout = output
		input, err := writer.StdinPipe()
		Expect(err).NotTo(HaveOccurred())
		Expect(writer.Start()).To(Succeed())
		Eventually(output).Should(gbytes.Say("open"))
		delay(proxy, 0, 3*time.Second)
		p.stored()
		Expect(input.Close()).To(Succeed())
		Expect(writer.Wait()).To(Succeed())
		Expect(p.stored()).To(Equal(map[string]string{"old": "123", "new #1?": "123"}))
	})

	It("and a delete are kept when a crashed engine's successor is slow to open the files", func() {
		p := newPod(engine, "metadata-ttl=indefinite")
		store.Put(p.bucket, "old", []byte("1"))
		proxy := behindProxy(p)
		p.mount()
		p.sh("mkdir a z")
		proxy.RefuseUploadsWith(http.StatusForbidden, "AccessDenied")
		p.sh("echo -n 1 | tee a/f z/f; echo -n 2 >> old; echo -n 12 > new; echo > deleted")
		p.crashWithUnsentFiles()
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if isListing(r) && r.URL.Query().Get("prefix") != "" {
				time.Sleep(4 * time.Second)
			}
			next.ServeHTTP(w, r)
		})
		p.mount()
		p.sh("echo -n 3 >> old; echo -n 3 >> new; rm deleted")
		Expect(p.stored()).To(Equal(map[string]string{"old": "123", "new": "123", "a/f": "1", "z/f": "1"}))
	})

	It("that a crashed engine left is sent only once its directory can be listed, so that a delete finds the object", func() {
		p := newPod(engine, "aws-max-attempts=1")
		store.Put(p.bucket, "dir/log", []byte("1"))
		proxy := behindProxy(p)
		proxy.RefuseUploadsWith(http.StatusForbidden, "AccessDenied")
		p.mount()
		p.sh("echo -n 2 >> dir/log")
		p.crashWithUnsentFiles()
		onRequest(proxy, func(r *http.Request) bool { return r.URL.Query().Get("prefix") == "dir/" }, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			testenv.WriteS3Error(w, http.StatusForbidden, "AccessDenied")
		})
		p.mount()
		Consistently(p.object("dir/log"), 2*time.Second).Should(BeEquivalentTo("1"))
		proxy.Restore()
		Eventually(p.object("dir/log")).Should(BeEquivalentTo("12"))
		p.sh("rm dir/log")
		Expect(p.stored()).To(BeEmpty())
	})

	DescribeTable("that waits for a paused engine starts from what the store has by its end", func(option string) {
		p := newPod(engine, option)
		store.Put(p.bucket, "dir/log", []byte("1"))
		p.takesOver = true
		p.mount()
		p.sh("ls . dir")
		Expect(p.conn.SendRequest(protocol.Request{Pause: true}, nil)).To(Succeed())
		Eventually(p.state).Should(HaveField("Paused", true))
		// The kernel remembers the names for a second, which a workload that is yet to arrive has not asked for.
		writer := p.shell("sleep 1; echo -n 3 >> dir/log; echo -n 3 >> new")
		Expect(writer.Start()).To(Succeed())
		time.Sleep(1500 * time.Millisecond)
		store.Put(p.bucket, "dir/log", []byte("12"))
		store.Put(p.bucket, "new", []byte("12"))
		Expect(p.conn.SendRequest(protocol.Request{Resume: true}, nil)).To(Succeed())
		Expect(writer.Wait()).To(Succeed())
		Expect(p.stored()).To(Equal(map[string]string{"dir/log": "123", "new": "123"}))
		Expect(p.state().Paused).To(BeFalse())
	},
		Entry(nil, "metadata-ttl=300"),
		Entry(nil, "metadata-ttl=indefinite"),
	)

	Describe("to a file whose earlier content cannot be downloaded", func() {
		var p *pod
		var status atomic.Int64
		var code atomic.Value
		BeforeEach(func() {
			p = newPod(engine, "aws-max-attempts=1")
			store.Put(p.bucket, "log", []byte("1"))
			behindProxy(p).Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, "/log") && status.Load() != 0 {
					testenv.WriteS3Error(w, int(status.Load()), code.Load().(string))
				} else {
					next.ServeHTTP(w, r)
				}
			})
			p.mount()
		})

		It("is kept until it can", func() {
			code.Store("ServiceUnavailable")
			status.Store(http.StatusServiceUnavailable)
			p.sh("{ echo -n 2; echo -n 3; } >> log")
			Eventually(p.state).Should(And(HaveField("Phase", protocol.Exited), HaveField("Exit.Cause", ContainSubstring("could not download"))))
			status.Store(0)
			p.mount()
			p.sh("echo -n 4 >> log")
			Expect(p.stored()).To(Equal(map[string]string{"log": "1234"}))
		})

		It("is reported as lost if it never can", func() {
			code.Store("InvalidObjectState")
			status.Store(http.StatusForbidden)
			p.sh("echo -n 2 >> log")
			Eventually(p.notices).Should(And(notice(protocol.UploadFailed, "earlier content"), ContainElement(HaveField("File", "log"))))
			Expect(p.state().Phase).To(Equal(protocol.Serving))
		})
	})
})
