package engines

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/emptydirs"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var _ = describeEngines("Empty directories", []v1alpha1.Engine{mountpoint, rclone}, func(engine v1alpha1.Engine) {
	var (
		p         *pod
		keeper    *emptydirs.Keeper
		source    handover.Source
		stateFile string
		lists     atomic.Int64
	)
	startKeeper := func() {
		watcher, err := emptydirs.NewWatcher()
		Expect(err).NotTo(HaveOccurred())
		keeper = watcher.Keep(stateFile, engine, func() {}, GinkgoLogr)
		DeferCleanup(keeper.Close)
	}
	follow := func() {
		source = source.Next()
		keeper.Follow(source, p.dir)
	}
	kill := func() {
		p.signal(unix.SIGKILL)
		Eventually(p.state).Should(HaveField("Phase", protocol.Exited))
	}
	repair := func() {
		kill()
		p.mount()
		follow()
	}
	// move starts a second engine on the same bucket, and returns the first.
	move := func() *pod {
		old := p
		p = newPod(engine)
		p.bucket, p.source = old.bucket, old.source
		p.mount()
		follow()
		return old
	}
	tree := func() (string, error) { return p.try("find . -mindepth 1 -type d -printf '%P\\n' | sort | xargs") }
	// noted waits until the state file has the directory, as the base64 of its name.
	noted := func(name string) {
		GinkgoHelper()
		quoted, _ := json.Marshal([]byte(name))
		Eventually(os.ReadFile).WithArguments(stateFile).Should(ContainSubstring(string(quoted)))
	}

	BeforeEach(func() {
		p = newPod(engine)
		proxy := testenv.StartProxy("127.0.0.1", store.Endpoint)
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Query().Has("list-type") {
				lists.Add(1)
			}
			next.ServeHTTP(w, r)
		})
		p.source.S3.Endpoint = proxy.URL
		store.Put(p.bucket, "old/deep/file", []byte("x"))
		p.mount()
		source, stateFile = handover.NewFamily(), filepath.Join(p.root, "state")
		startKeeper()
		follow()
		Eventually(stateFile).Should(BeAnExistingFile())
	})

	It("come back after each crash, at any depth, but not those that were removed", func() {
		p.sh("mkdir -p out a/b/c old/deep/new gone/too old/deep/gone; sleep 1.5; rmdir gone/too gone old/deep/gone")
		for range 2 {
			repair()
			Eventually(tree).Should(Equal("a a/b a/b/c old old/deep old/deep/new out"))
		}
	})

	It("come back if they were made just before the crash, with any name", func() {
		// Mountpoint takes only UTF-8.
		name := map[v1alpha1.Engine]string{mountpoint: `$'a\n"b'`, rclone: `$'\xff'`}[engine]
		p.sh("mkdir old/deep/new " + name)
		repair()
		Eventually(p.try).WithArguments("test -d old/deep/new -a -d " + name).Should(BeEmpty())
	})

	It("come back with a file that was being written in them", func() {
		writer := p.shell("mkdir out; exec 3>out/f; echo x >&3; exec sleep 600")
		Expect(writer.Start()).To(Succeed())
		noted("out")
		time.Sleep(3 * time.Second)
		kill()
		Expect(writer.Process.Kill()).To(Succeed())
		Expect(writer.Wait()).NotTo(Succeed())
		p.mount()
		follow()
		Eventually(tree).Should(Equal("old old/deep out"))
	})

	It("are forgotten with their files, as Mountpoint gives no sign of that removal", func() {
		p.sh("mkdir -p out/sub last; echo x >out/sub/f")
		Eventually(p.object("out/sub/f")).Should(BeEquivalentTo("x\n"))
		p.sh("rm -rf out || true")
		Eventually(func() []string { return store.List(p.bucket, "out") }).Should(BeEmpty())
		repair()
		Eventually(tree).Should(Equal("last old old/deep"))
	})

	It("are found after many short-lived files", func() {
		p.sh("for i in $(seq 200); do mkdir old/t; rmdir old/t; done; mkdir old/deep/new")
		noted("old/deep/new")
	})

	It("follow a live move, as do changes on the old connection just after it", func() {
		p.sh("mkdir out gone old/deep/new")
		old := move()
		old.sh("mkdir late; rmdir gone")
		Eventually(tree).Should(Equal("late old old/deep old/deep/new out"))
	})

	It("outlast a restart of the plugin, during which more are made and removed", func() {
		p.sh("mkdir out gone")
		noted("gone")
		saved, err := os.ReadFile(stateFile)
		Expect(err).NotTo(HaveOccurred())
		Expect(keeper.Close()).To(Succeed())
		Expect(os.WriteFile(stateFile, saved, 0o600)).To(Succeed())
		p.sh("mkdir meanwhile; rmdir gone")
		startKeeper()
		noted("meanwhile")
		repair()
		Eventually(tree).Should(Equal("meanwhile old old/deep out"))
	})

	It("are taken from a frozen engine to a frozen one without waiting for either", func() {
		p.sh("mkdir out")
		noted("out")
		old := p
		p = newPod(engine)
		p.bucket, p.source = old.bucket, old.source
		p.mount()
		for _, frozen := range []*pod{old, p} {
			frozen.signal(unix.SIGSTOP)
			DeferCleanup(frozen.signal, unix.SIGCONT)
		}
		follow()
		p.signal(unix.SIGCONT)
		Eventually(tree).Should(Equal("old old/deep out"))
	})

	It("cost no look into the bucket's own directories", func() {
		for i := range 30 {
			store.Put(p.bucket, fmt.Sprintf("old/%d/file", i), nil)
		}
		before := lists.Load()
		p.sh("ls old >/dev/null; mkdir out")
		noted("out")
		repair()
		Eventually(p.try).WithArguments("test -d out").Should(BeEmpty())
		Expect(lists.Load() - before).To(BeNumerically("<", 20))
		Expect(p.notices()).To(BeEmpty())
		Expect(string(p.log.Contents())).NotTo(ContainSubstring("setattr"))
	})
})
