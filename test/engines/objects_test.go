package engines

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// stored waits until nothing is pending, and returns the bucket's files.
func (p *pod) stored() map[string]string {
	GinkgoHelper()
	Eventually(p.ask).MustPassRepeatedly(3).Should(HaveField("Pending", 0))
	files := map[string]string{}
	for _, key := range slices.DeleteFunc(store.List(p.bucket, ""), func(key string) bool { return strings.HasSuffix(key, "/") }) {
		content, err := store.Get(p.bucket, key)
		Expect(err).NotTo(HaveOccurred())
		files[key] = string(content)
	}
	return files
}

// renew makes the engine list the directories again.
func (p *pod) renew(dirs string) { p.sh("ls " + dirs + "; sleep 1.5; ls " + dirs) }

// Unlike SeaweedFS, this store also drops a directory with its last object at once, as Amazon S3 does.
var _ = Describe("On a bucket that encrypts with KMS", Ordered, ContinueOnFailure, func() {
	BeforeAll(func() {
		DeferCleanup(func(plain *testenv.S3) { store = plain }, store)
		store = testenv.StartEncryptingS3()
	})

	describeEngines("a workload", all, func(engine v1alpha1.Engine) {
		It("stores small and multipart files, new or over old ones", func() {
			p := newPod(engine, "part-size=5Mi")
			store.Put(p.bucket, "old", []byte("old"))
			p.mount()
			p.sh("echo -n new > new; echo -n newer > old; head -c 11M /dev/zero > big")
			Eventually(p.stored).Should(And(HaveKeyWithValue("new", "new"), HaveKeyWithValue("old", "newer"), HaveKeyWithValue("big", HaveLen(11<<20))))
			Expect(store.Client.HeadObject(context.Background(), &s3.HeadObjectInput{Bucket: &p.bucket, Key: new("new")})).
				To(HaveField("ServerSideEncryption", BeEquivalentTo("aws:kms")))
			Expect(p.notices()).To(BeEmpty())
		})

		It("reads a file to its end, and closes it", func() {
			p := newPod(engine)
			store.Put(p.bucket, "file", []byte("text"))
			p.mount()
			Expect(p.python("f = os.open('file', os.O_RDONLY); print(os.read(f, 100).decode()); attempt(os.close, f)")).To(Equal("text\nok"))
		})
	})

	describeEngines("a workload", []v1alpha1.Engine{s3fs, rclone}, func(engine v1alpha1.Engine) {
		It("appends to small and multipart files", func() {
			p := newPod(engine, "part-size=5Mi")
			store.Put(p.bucket, "precious", []byte("old"))
			store.Put(p.bucket, "big", make([]byte, 11<<20))
			p.mount()
			p.sh("echo -n more >> precious; echo -n more >> big")
			Expect(p.stored()).To(And(HaveKeyWithValue("precious", "oldmore"), HaveKeyWithValue("big", HaveLen(11<<20+4))))
		})

		It("renames files and directories", func() {
			p := newPod(engine)
			for _, key := range []string{"src", "dst", "dir/file"} {
				store.Put(p.bucket, key, []byte(key))
			}
			store.Put(p.bucket, "big", make([]byte, 11<<20))
			p.mount()
			p.sh("mv src dst; mv dir moved; mv big large")
			Expect(p.stored()).To(And(HaveLen(3), HaveKeyWithValue("dst", "src"), HaveKeyWithValue("moved/file", "dir/file"), HaveKeyWithValue("large", HaveLen(11<<20))))
		})

		for _, cache := range []string{"", "cache"} {
			It("keeps what it writes to a file that it has opened twice, with options "+cache, func() {
				p := newPod(engine, "metadata-ttl=1", cache)
				p.mount()
				p.sh("echo -n one > db")
				p.stored()
				p.sh("exec 3< db; read -r -n1 -u3; ls; sleep 1.5; ls; echo -n two >> db")
				Expect(p.stored()).To(HaveKeyWithValue("db", "onetwo"))
			})
		}

		It("writes into a directory that it has made and emptied", func() {
			p := newPod(engine, "prefix=p")
			p.mount()
			p.sh("mkdir -p d/e; echo -n f > d/e/f")
			p.stored()
			p.renew(". d")
			p.sh("rm d/e/f")
			p.renew(".")
			p.sh("echo -n g > d/e/g")
			Expect(p.stored()).To(Equal(map[string]string{"p/d/e/g": "g"}))
			p.sh("rm -r d")
			Expect(store.List(p.bucket, "p/d")).To(BeEmpty())
		})

		// This is how pyarrow replaces a partition.
		for _, maker := range []string{"the workload", "another client"} {
			It("sees and deletes unsent files in a directory that it has emptied, made by "+maker, func() {
				p := newPod(engine)
				if maker == "another client" {
					store.Put(p.bucket, "part/first", []byte("1"))
				}
				p.mount()
				p.sh("mkdir -p part; echo -n 1 > part/first")
				p.stored()
				p.renew(".")
				Expect(p.sh("rm part/*; exec 3> part/second; ls >/dev/null; sleep 1.5; ls >/dev/null; sleep 1.5; ls part")).To(Equal("second"))
				p.sh("mkdir -p part; rm part/*; echo -n 3 > part/third")
				Expect(p.stored()).To(Equal(map[string]string{"part/third": "3"}))
			})
		}
	})
})

var _ = describeEngines("An upload", []v1alpha1.Engine{rclone}, func(engine v1alpha1.Engine) {
	It("does not delete the object that another writer has stored just after it", func() {
		p := newPod(engine)
		var once sync.Once
		onPut(behindProxy(p), func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if !strings.HasSuffix(r.URL.Path, "/file") {
				next.ServeHTTP(w, r)
				return
			}
			next.ServeHTTP(httptest.NewRecorder(), r)
			once.Do(func() { store.Put(p.bucket, "file", []byte("the other writer's")) })
		})
		p.mount()
		p.sh("echo -n ours > file")
		Expect(p.stored()).To(HaveKeyWithValue("file", "the other writer's"))
	})
})
