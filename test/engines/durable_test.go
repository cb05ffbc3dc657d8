package engines

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var onlyS3FS = []v1alpha1.Engine{s3fs}

// python runs a program in the mount, and returns its output. An OSError is printed as its errno's name.
func (p *pod) python(program string) string {
	GinkgoHelper()
	return p.sh("python3 - <<'END'\nimport errno, mmap, os\ndef attempt(call, *arguments):\n" +
		"  try: call(*arguments); print('ok')\n  except OSError as e: print(errno.errorcode[e.errno])\n" + program + "\nEND")
}

// limitSpace gives the engine a temporary directory of that size.
func (p *pod) limitSpace(mib int) {
	GinkgoHelper()
	dir := filepath.Join(p.root, "cache")
	Expect(unix.Mount("cache", dir, "tmpfs", 0, fmt.Sprintf("size=%dm", mib))).To(Succeed())
	DeferCleanup(unix.Unmount, dir, unix.MNT_DETACH)
	p.source.Attributes["cache"], p.source.Attributes["cacheEmptyDirMedium"] = "emptyDir", "Memory"
	p.source.Attributes["cacheEmptyDirSizeLimit"] = fmt.Sprint(mib, "Mi")
}

var _ = describeEngines("A close", onlyS3FS, func(engine v1alpha1.Engine) {
	for seed := range strings.FieldsSeq(cmp.Or(os.Getenv("SEEDS"), "1 2")) {
		It("has stored the whole file after any edits, with seed "+seed, func() {
			p := newPod(engine, "part-size=5Mi")
			p.mount()
			cmd := p.shell(fmt.Sprintf("python3 %q %s 120", testenv.RepoPath("test", "engines", "testdata", "edits.py"), seed))
			cmd.Stderr = GinkgoWriter
			sums, _ := cmd.StdoutPipe()
			goOn, _ := cmd.StdinPipe()
			Expect(cmd.Start()).To(Succeed())
			defer func() { _ = goOn.Close() }()
			checks := 0
			for lines := bufio.NewScanner(sums); lines.Scan(); checks++ {
				content, err := p.object("file")()
				Expect(fmt.Sprintf("%x", sha256.Sum256(content)), err).To(Equal(lines.Text()))
				Expect(io.WriteString(goOn, "\n")).To(Equal(1))
			}
			Expect(cmd.Wait()).To(Succeed())
			Expect(checks).To(BeNumerically(">", 5))
		})
	}

	It("is the first that the store hears of an overwrite", func() {
		p := newPod(engine)
		store.Put(p.bucket, "model", []byte("old"))
		p.mount()
		Expect(unix.Mkfifo(p.root+"/fifo", 0o600)).To(Succeed())
		p.inBackground("python3 -c \"import os; f = os.open('model', os.O_WRONLY | os.O_TRUNC); os.write(f, b'new'); os.mkdir('written'); os.read(os.open('" + p.root + "/fifo', os.O_RDONLY), 1)\"")
		Eventually(func() []string { return store.List(p.bucket, "written") }).ShouldNot(BeEmpty())
		Expect(p.object("model")()).To(BeEquivalentTo("old"))
		Expect(os.WriteFile(p.root+"/fifo", nil, 0)).To(Succeed())
		Eventually(p.object("model")).Should(BeEquivalentTo("new"))
	})

	DescribeTable("fails when the store does not take the file", func(size string, method string, status int, want string) {
		p := newPod(engine, "aws-max-attempts=1", "part-size=5Mi")
		store.Put(p.bucket, "file", []byte("old"))
		behindProxy(p).Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method != method || r.URL.Query().Has("uploads") {
				next.ServeHTTP(w, r)
				return
			}
			_, _ = io.Copy(io.Discard, r.Body)
			testenv.WriteS3Error(w, status, "AccessDenied")
		})
		p.mount()
		Expect(p.python("f = os.open('file', os.O_WRONLY | os.O_TRUNC); os.write(f, bytes(" + size + ")); attempt(os.fsync, f); attempt(os.close, f)")).
			To(Equal(want + "\n" + want))
		Eventually(p.notices).Should(notice(protocol.Refused, "the store denies access"))
		Expect(p.object("file")()).To(BeEquivalentTo("old"))
	},
		Entry("a small one", "1", http.MethodPut, http.StatusForbidden, "EPERM"),
		Entry("a part", "6 << 20", http.MethodPut, http.StatusForbidden, "EPERM"),
		Entry("the last step, which it answers with 200", "6 << 20", http.MethodPost, http.StatusOK, "EIO"),
	)

	It("tells of a mapped file that is written after its close and then refused", func() {
		p := newPod(engine)
		store.Put(p.bucket, "file", []byte("old"))
		behindProxy(p).RefuseUploadsWith(http.StatusForbidden, "AccessDenied")
		p.mount()
		p.python("import ctypes; f = os.open('file', os.O_RDWR); libc = ctypes.CDLL(None); libc.mmap.restype = ctypes.c_void_p\n" +
			"at = libc.mmap(0, 3, 3, mmap.MAP_SHARED, f, 0); os.close(f); ctypes.memmove(at, b'new', 3)")
		Eventually(p.notices).Should(notice(protocol.UploadFailed, "a mapped file"))
	})

	It("leaves nothing hidden behind when the file is removed at once", func() {
		p := newPod(engine)
		p.mount()
		p.python("for n in range(30):\n  os.mkdir('d'); open('d/f', 'w').close(); os.unlink('d/f'); os.rmdir('d')")
		Expect(store.List(p.bucket, "")).To(BeEmpty())
	})
})

var _ = describeEngines("A full temporary directory", onlyS3FS, func(engine v1alpha1.Engine) {
	DescribeTable("gives ENOSPC, names the setting and leaves the object", func(flags string) {
		p := newPod(engine, "part-size=5Mi")
		p.limitSpace(64)
		store.Put(p.bucket, "model", []byte("old"))
		p.mount()
		Expect(p.python("f = os.open('model', os.O_WRONLY | " + flags + ")\n" +
			"attempt(lambda: [os.write(f, bytes(1 << 20)) for _ in range(100)]); attempt(os.close, f); print(open('model').read())")).
			To(Equal("ENOSPC\nENOSPC\nold"))
		Eventually(p.notices).Should(notice(protocol.Refused, "raise the attribute cacheEmptyDirSizeLimit"))
		p.sh("head -c 30M /dev/zero > next")
		Expect(p.stored()).To(And(HaveKeyWithValue("model", "old"), HaveKeyWithValue("next", HaveLen(30<<20))))
	}, Entry("in an overwrite", "os.O_TRUNC"), Entry("in an append", "os.O_APPEND"))

	It("stores no part of a new file", func() {
		p := newPod(engine, "part-size=5Mi")
		p.limitSpace(64)
		p.mount()
		Expect(p.python("f = os.open('new', os.O_WRONLY | os.O_CREAT)\n" +
			"attempt(lambda: [os.write(f, bytes(1 << 20)) for _ in range(100)]); attempt(os.close, f); attempt(os.rename, 'new', 'model'); print(os.listdir())")).
			To(Equal("ENOSPC\nENOSPC\nENOENT\n[]"))
	})

	It("still reads a larger file, and appends to it", func() {
		p := newPod(engine, "part-size=5Mi")
		p.limitSpace(64)
		content := bytes.Repeat([]byte("0123456789"), 8<<20)
		store.Put(p.bucket, "large", content)
		p.mount()
		Expect(p.sh("echo -n more >> large; sha256sum large")).To(HavePrefix("%x", sha256.Sum256(append(content, "more"...))))
	})

	It("keeps the engine from starting if it could not hold its parts", func() {
		p := newPod(engine)
		p.limitSpace(20)
		Expect(p.cause()).To(And(ContainSubstring("needs 50 MiB"), HaveSuffix("raise the attribute cacheEmptyDirSizeLimit")))
	})
})

var _ = describeEngines("Another client's change", onlyS3FS, func(engine v1alpha1.Engine) {
	It("is not overwritten by an append, however long attributes are trusted", func() {
		p := newPod(engine, "metadata-ttl=indefinite")
		p.mount()
		p.sh("echo one >> log; stat log")
		store.Put(p.bucket, "log", []byte("one\ntwo\n"))
		p.sh("echo three >> log")
		Expect(p.object("log")()).To(BeEquivalentTo("one\ntwo\nthree\n"))
	})

	twoClients := func() (p, other *pod) {
		p, other = newPod(engine, "metadata-ttl=indefinite"), newPod(engine)
		other.source.Attributes["bucketName"] = p.bucket
		p.mount()
		other.mount()
		return p, other
	}

	It("is not replaced with zeros while the file is open", func() {
		p, other := twoClients()
		Expect(p.python("open('log', 'w').write('one'); held = open('log')\n" +
			"open('" + other.dir + "/log', 'a').write('two')\n" +
			"attempt(open, 'log', 'a'); held.close(); open('log', 'a').write('three')")).To(Equal("ESTALE"))
		Expect(p.object("log")()).To(BeEquivalentTo("onetwothree"))
		Eventually(p.notices).Should(notice(protocol.Refused, "another client"))
	})

	It("is not hidden from a new reader while an old one holds the file", func() {
		p, other := twoClients()
		Expect(p.python("open('log', 'w').write('one'); held = open('log')\n" +
			"open('" + other.dir + "/log', 'a').write('two')\n" +
			"attempt(open, 'log'); held.close(); print(open('log').read())")).To(Equal("ESTALE\nonetwo"))
	})
})

var _ = describeEngines("A look-up that fails", onlyS3FS, func(engine v1alpha1.Engine) {
	DescribeTable("is an error, and not a missing or an empty file", func(status int) {
		p := newPod(engine, "aws-max-attempts=1")
		store.Put(p.bucket, "dir/log", []byte("old"))
		var failing atomic.Bool
		failing.Store(true)
		behindProxy(p).Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if failing.Load() && r.Method == http.MethodHead && strings.HasSuffix(r.URL.Path, "/log") {
				w.WriteHeader(status)
			} else {
				next.ServeHTTP(w, r)
			}
		})
		p.mount()
		Expect(p.python("attempt(open, 'dir/log', 'a'); attempt(os.listdir, 'dir')")).To(Equal("EIO\nEIO"))
		failing.Store(false)
		p.sh("echo -n new >> dir/log")
		Expect(p.object("dir/log")()).To(BeEquivalentTo("oldnew"))
	}, Entry(nil, http.StatusServiceUnavailable), Entry(nil, http.StatusForbidden))
})
