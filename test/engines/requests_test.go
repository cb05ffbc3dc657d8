package engines

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var _ = Describe("A new file under s3fs", Label(string(s3fs)), func() {
	It("is looked up once, and its close after an fsync asks nothing", func() {
		var mu sync.Mutex
		var requests []string
		proxy, p := testenv.StartProxy("127.0.0.1", store.Endpoint), newPod(s3fs, "metadata-ttl=3600")
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			mu.Lock()
			requests = append(requests, r.Method+" "+strings.TrimPrefix(r.URL.Path, "/"+p.bucket+"/")+r.URL.Query().Get("prefix"))
			mu.Unlock()
			next.ServeHTTP(w, r)
		})
		p.source.S3.Endpoint = proxy.URL
		p.mount()
		// On a stalled machine the create can come too late for its look-up to count, so each try has a new file.
		tries := 0
		Eventually(func(g Gomega) {
			tries++
			name := fmt.Sprint("file-", tries)
			p.python("f = os.open('" + name + "', os.O_WRONLY | os.O_CREAT); os.write(f, b'text'); os.fsync(f); os.close(f)")
			Expect(store.Get(p.bucket, name)).To(BeEquivalentTo("text"))
			mu.Lock()
			defer mu.Unlock()
			requests = slices.DeleteFunc(requests, func(request string) bool { return !strings.Contains(request, name) })
			g.Expect(requests).To(Equal([]string{"HEAD " + name, "HEAD " + name + "/", "GET " + name + "/", "PUT " + name}))
		}).Should(Succeed())
	})

	It("stays when it is read before its first close", func() {
		p := newPod(s3fs)
		p.mount()
		// The wait outlasts what the kernel and s3fs remember of a name.
		p.python(`import time
f = os.open('log', os.O_WRONLY | os.O_CREAT); os.write(f, b'one')
assert open('log').read() == 'one'
time.sleep(2.2)
assert os.path.exists('log')
os.write(f, b'two'); os.close(f)`)
		Expect(store.Get(p.bucket, "log")).To(BeEquivalentTo("onetwo"))
	})

	It("has what was done to it after an fsync once it is closed", func() {
		p := newPod(s3fs)
		p.mount()
		p.python(`f = os.open('grown', os.O_WRONLY | os.O_CREAT); os.write(f, b'one'); os.fsync(f); os.write(f, b'two'); os.close(f)
f = os.open('cut', os.O_WRONLY | os.O_CREAT); os.write(f, b'one'); os.fsync(f); os.ftruncate(f, 1); os.close(f)
os.close(os.open('empty', os.O_RDONLY | os.O_CREAT))`)
		for name, content := range map[string]string{"grown": "onetwo", "cut": "o", "empty": ""} {
			Expect(store.Get(p.bucket, name)).To(BeEquivalentTo(content))
		}
	})
})
