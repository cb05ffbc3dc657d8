package engines

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// newRenamingPod has a volume with renameByCopy, in which any uid can write. It copies in parts above 5 MiB.
func newRenamingPod(options ...string) *pod {
	GinkgoHelper()
	p := newPod(mountpoint)
	p.source.MountOptions = append(options, "write-part-size=5Mi")
	p.source.Attributes["renameByCopy"], p.source.Attributes["defaultMountOptions"] = "true", "true"
	return p
}

// userScript prepares a script that runs in the mount as a user who is not root.
func (p *pod) userScript(script string, args ...string) *exec.Cmd {
	cmd := p.shell(`exec ` + asUser + `--clear-groups bash -euo pipefail -c "$@"`)
	cmd.Args = append(append(cmd.Args, script, "script"), args...)
	return cmd
}

func (p *pod) asUser(script string, args ...string) (string, error) {
	out, err := p.userScript(script, args...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, out)
	}
	return strings.TrimSpace(string(out)), nil
}

// replace is rename(2) alone. mv first asks for a rename that does not replace.
const replace = `perl -e 'rename $ARGV[0], $ARGV[1] or die "$!\n"' -- `

func isCopy(r *http.Request) bool { return r.Header.Get("X-Amz-Copy-Source") != "" }

// onRequest lets the fault handle the requests that match.
func onRequest(proxy *testenv.Proxy, matches func(*http.Request) bool, fault testenv.Interceptor) {
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		defer GinkgoRecover()
		if matches(r) {
			fault(w, r, next)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

func isDelete(r *http.Request) bool {
	return r.Method == http.MethodDelete && !r.URL.Query().Has("uploadId")
}

// ignoringConditions makes a store that ignores the conditions of a write. It calls before ahead of each.
func ignoringConditions(proxy *testenv.Proxy, before func(*http.Request)) {
	onRequest(proxy, func(r *http.Request) bool {
		return isCopy(r) || r.Method == http.MethodPost || r.Method == http.MethodDelete
	},
		func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			before(r)
			for _, name := range []string{"If-Match", "If-None-Match", "X-Amz-Copy-Source-If-Match"} {
				r.Header.Del(name)
			}
			store.Sign(r)
			next.ServeHTTP(w, r)
		})
}

func renameSpecs() {
	big := bytes.Repeat([]byte("0123456789a"), 1<<20)

	for _, ttl := range []string{"minimal", "indefinite"} {
		It("puts checkpoints in place, and reads them at once with metadata-ttl="+ttl, func() {
			p := newRenamingPod("prefix=team/a", "metadata-ttl="+ttl)
			p.mount()
			Expect(p.asUser(`mkdir tmp; for size in 0 1 11534336; do
				seq 2000000 | head -c $size >tmp/new || true; sync tmp/new
				mv tmp/new second; mv second latest
				cmp latest <(seq 2000000 | head -c $size); test ! -e second; mkdir -p tmp
			done`)).To(BeEmpty())
			Expect(p.stored()).To(And(HaveLen(1), HaveKeyWithValue("team/a/latest", HaveLen(11<<20))))
			Expect(p.notices()).NotTo(ContainElement(HaveField("Kind", protocol.Refused)))
		})
	}

	It("reads a renamed file of which the same content is stored again", func() {
		p := newRenamingPod("metadata-ttl=indefinite")
		p.mount()
		Expect(p.asUser("echo same >a; mv a b; cat b; echo same >b; cat b")).To(Equal("same\nsame"))
	})

	It("takes odd names", func() {
		p := newRenamingPod()
		p.mount()
		want := map[string]string{}
		for _, name := range []string{"a b", "a+b", "100%", "a%20b", "q?versionId=1", "#1", "größe 日本語", "a&b=c;d", `"<'>"`, "-f", "..a", " lead", "trail ", "tab\t", "  "} {
			Expect(p.asUser(`echo -n "$1" >plain; mv plain "./$1"; mv "./$1" "./$1.old"; cat "./$1.old" >/dev/null`, name)).To(BeEmpty(), "%q", name)
			want[name+".old"] = name
		}
		Expect(p.stored()).To(Equal(want))
	})

	It("does not take one file for another whose name differs by a blank", func() {
		p := newRenamingPod()
		want := map[string]string{"a": "plain", "a ": "padded", "b": "plain", " b": "padded"}
		for key, content := range want {
			store.Put(p.bucket, key, []byte(content))
		}
		p.mount()
		for name := range want {
			Expect(p.asUser(`mv "./$1" moved`, name)).Error().To(HaveOccurred())
		}
		Expect(p.stored()).To(Equal(want))
		Eventually(p.notices).Should(notice(protocol.Refused, "but for blanks"))
	})

	for kind, content := range map[string][]byte{"a small file": []byte("new"), "a file in parts": big} {
		Context("of "+kind, func() {
			var (
				p     *pod
				proxy *testenv.Proxy
			)
			BeforeEach(func() {
				p = newRenamingPod()
				proxy = behindProxy(p)
				store.Put(p.bucket, "model", []byte("old"))
				Expect(store.Client.PutObject(context.Background(), &s3.PutObjectInput{
					Bucket: &p.bucket, Key: new("tmp"), Body: bytes.NewReader(content), ContentType: new("text/csv"), Metadata: map[string]string{"epoch": "7"},
				})).NotTo(BeNil())
			})
			// holds names each file's content, since a failure would otherwise print megabytes.
			holds := func() map[string]string {
				files := p.stored()
				for key, found := range files {
					if found == string(content) {
						files[key] = "content"
					} else if len(found) > 100 {
						files[key] = fmt.Sprint(len(found), " other bytes")
					}
				}
				return files
			}
			untouched := map[string]string{"tmp": "content", "model": "old"}

			It("keeps the metadata and the content type, and asks for the volume's storage class", func() {
				p.source.MountOptions = append(p.source.MountOptions, "storage-class=REDUCED_REDUNDANCY")
				var parts atomic.Int64
				onRequest(proxy, isCopy, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
					parts.Add(1)
					next.ServeHTTP(w, r)
				})
				p.mount()
				Expect(p.asUser(replace + "tmp model")).To(BeEmpty())
				Expect(holds()).To(Equal(map[string]string{"model": "content"}))
				Expect(parts.Load()).To(BeEquivalentTo(len(content)/(5<<20) + 1))
				Expect(store.Client.HeadObject(context.Background(), &s3.HeadObjectInput{Bucket: &p.bucket, Key: new("model")})).To(And(
					HaveField("ContentType", HaveValue(Equal("text/csv"))), HaveField("Metadata", HaveKeyWithValue("epoch", "7")),
					HaveField("StorageClass", types.StorageClassReducedRedundancy)))
			})

			It("replaces nothing without allow-overwrite, even what appears meanwhile on a store that ignores conditions", func() {
				p.source.MountOptions = append(p.source.MountOptions, "allow-overwrite=false")
				var once sync.Once
				ignoringConditions(proxy, func(r *http.Request) {
					if isCopy(r) {
						once.Do(func() { store.Put(p.bucket, "free", []byte("theirs")) })
					}
				})
				p.mount()
				Expect(p.asUser(replace + "tmp model")).Error().To(MatchError(ContainSubstring("File exists")))
				Expect(p.asUser(replace + "tmp free")).Error().To(MatchError(ContainSubstring("File exists")))
				Expect(holds()).To(Equal(map[string]string{"tmp": "content", "model": "old", "free": "theirs"}))
				Expect(store.Uploads(p.bucket, "free")).To(BeEmpty())
				Eventually(p.notices).Should(notice(protocol.Refused, "allow-overwrite"))
			})

			It("keeps what another client writes to the old name, on a store that ignores conditions", func() {
				var copied atomic.Bool
				var once sync.Once
				onRequest(proxy, func(*http.Request) bool { return true }, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
					if copied.Load() && r.Method == http.MethodHead && strings.HasSuffix(r.URL.Path, "/model") {
						once.Do(func() { store.Put(p.bucket, "tmp", []byte("theirs")) })
					}
					Expect(isDelete(r)).To(BeFalse())
					copied.CompareAndSwap(false, isCopy(r))
					next.ServeHTTP(w, r)
				})
				p.mount()
				Expect(p.asUser(replace + "tmp model")).To(BeEmpty())
				Expect(holds()).To(Equal(map[string]string{"tmp": "theirs", "model": "content"}))
			})

			It("keeps both files when the copy is refused, and works again afterwards", func() {
				onRequest(proxy, isCopy, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
					testenv.WriteS3Error(w, http.StatusNotImplemented, "NotImplemented")
				})
				p.mount()
				Expect(p.asUser(replace + "tmp model")).Error().To(MatchError(ContainSubstring("Input/output error")))
				Expect(holds()).To(Equal(untouched))
				Eventually(p.notices).Should(ConsistOf(And(HaveField("File", "tmp"), HaveField("Message", MatchRegexp("a rename failed.*Copy.* with NotImplemented")))))
				proxy.Restore()
				Expect(p.asUser(replace + "tmp model")).To(BeEmpty())
			})

			It("keeps the source when the store only pretends to copy", func() {
				onRequest(proxy, func(r *http.Request) bool {
					return isCopy(r) && !r.URL.Query().Has("uploadId") || r.Method == http.MethodPost && r.URL.Query().Has("uploadId")
				}, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
					_, _ = w.Write([]byte(`<Result><ETag>"1"</ETag></Result>`))
				})
				p.mount()
				Expect(p.asUser(replace + "tmp model")).Error().To(HaveOccurred())
				Expect(holds()).To(Equal(untouched))
			})

			It("fails with both names when the delete is refused, and succeeds when only its answer is lost", func() {
				onRequest(proxy, isDelete, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
					testenv.WriteS3Error(w, http.StatusForbidden, "AccessDenied")
				})
				p.mount()
				Expect(p.asUser(replace + "tmp model")).Error().To(HaveOccurred())
				Expect(holds()).To(Equal(map[string]string{"tmp": "content", "model": "content"}))
				Eventually(p.notices).Should(notice(protocol.Refused, "DeleteObject with AccessDenied"))
				onRequest(proxy, isDelete, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
					next.ServeHTTP(httptest.NewRecorder(), r)
					testenv.WriteS3Error(w, http.StatusInternalServerError, "InternalError")
				})
				Expect(p.asUser(replace + "tmp model")).To(BeEmpty())
				Expect(holds()).To(Equal(map[string]string{"model": "content"}))
			})

			It("holds up a drain while it runs, and leaves both files as they were when the engine is killed", func() {
				held := make(chan struct{}, 3)
				onRequest(proxy, isCopy, func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
					held <- struct{}{}
					<-r.Context().Done()
				})
				p.mount()
				var stat unix.Stat_t
				Expect(unix.Stat(p.dir, &stat)).To(Succeed())
				before, mv := p.progress(), p.userScript(replace+"tmp model")
				Expect(mv.Start()).To(Succeed())
				Eventually(held).Should(Receive())
				Expect(fuse.Waiting(stat.Dev)).To(BeNumerically(">", 0))
				Expect(p.ask()).To(And(HaveField("Names", ConsistOf("model")), HaveField("Progress", BeNumerically(">", before))))
				p.signal(unix.SIGKILL)
				Expect(mv.Wait()).NotTo(Succeed())
				proxy.Restore()
				p.mount()
				Expect(holds()).To(Equal(untouched))
				Expect(store.Uploads(p.bucket, "model")).To(BeEmpty())
			})
		})
	}
}

var _ = describeEngines("A rename by copy", []v1alpha1.Engine{mountpoint}, func(v1alpha1.Engine) {
	Context("on SeaweedFS", func() {
		renameSpecs()

		It("names the engine that renames an open file", func() {
			p := newRenamingPod()
			p.mount()
			Expect(p.asUser(`perl -e 'open F, ">", "tmp"; syswrite F, "text"; rename "tmp", "model" or die $!'`)).Error().To(HaveOccurred())
			Eventually(p.notices).Should(notice(protocol.Refused, "safetensors.save_file; use the attribute engine: s3fs"))
		})

		It("loses nothing to a backslash, which this store takes for a slash", func() {
			p := newRenamingPod("prefix=p")
			store.Put(p.bucket, "p/a/b", []byte("text"))
			p.mount()
			Expect(p.asUser(replace + `a/b 'a\b'`)).Error().To(HaveOccurred())
			Expect(p.asUser(replace + `a/b '..\out'`)).Error().To(HaveOccurred())
			Expect(p.stored()).To(Equal(map[string]string{"p/a/b": "text"}))
		})

		It("outlasts the engine's patience with a silent store", Label("long"), func() {
			p := newRenamingPod("aws-max-attempts=1")
			store.Put(p.bucket, "a", []byte("text"))
			onRequest(behindProxy(p), isCopy, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
				time.Sleep(40 * time.Second)
				next.ServeHTTP(w, r)
			})
			p.mount()
			Expect(p.asUser("mv a b")).To(BeEmpty())
			Expect(p.stored()).To(Equal(map[string]string{"b": "text"}))
		})
	})

	Context("on MinIO with KMS", Ordered, ContinueOnFailure, func() {
		BeforeAll(func() {
			DeferCleanup(func(plain *testenv.S3) { store = plain }, store)
			store = testenv.StartEncryptingS3()
		})
		renameSpecs()

		It("encrypts as the volume says, and otherwise with the source's key", func() {
			for _, option := range []string{"sse=AES256", ""} {
				p := newRenamingPod(option)
				store.Put(p.bucket, "a", []byte("text"))
				asked := make(chan string, 1)
				onRequest(behindProxy(p), isCopy, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
					asked <- r.Header.Get("X-Amz-Server-Side-Encryption") + " " + r.Header.Get("X-Amz-Server-Side-Encryption-Aws-Kms-Key-Id")
					next.ServeHTTP(w, r)
				})
				p.mount()
				Expect(p.asUser(replace + "a b")).To(BeEmpty())
				Expect(asked).To(Receive(Equal(map[string]string{"sse=AES256": "AES256 ", "": "aws:kms arn:aws:kms:key"}[option])))
			}
		})
	})
})
