package engines

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/checkstore"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const works = "Works"

// storeRows are the rows of the table in docs/stores.md. Each fails, or returns its cell for the current store.
var storeRows = []struct {
	title string
	cell  func(context.Context) string
}{
	{"Files under Mountpoint", filesUnder(mountpoint)},
	{"Files under s3fs", filesUnder(s3fs)},
	{"Files under rclone", filesUnder(rclone)},
	{"Renames under Mountpoint with `renameByCopy`", renamesByCopy},
	{"Writes under Mountpoint with `storeGuard: \"false\"`", writesUnguarded},
	{"A prefix for each claim: provision, clone, reclaim", func(ctx context.Context) string { return claimsLife(ctx, store.NewBucket()) }},
	{"A bucket for each claim: provision, clone, reclaim", func(ctx context.Context) string { return claimsLife(ctx, "") }},
	{"Conditional writes, which keep two clusters from taking one prefix", conditionalWrites},
}

// These specs exist only under `make test-stores`.
var _ = os.Getenv("STORES") != "" && Describe("Stores", Label("stores"), Ordered, ContinueOnFailure, func() {
	var table [][]string
	BeforeAll(func() {
		Expect(mountS3()).NotTo(BeEmpty(), "put mount-s3 on PATH, or name it in MOUNT_S3")
		table = tableOfStores()
		startProvisioner()
	})
	for column, tested := range []struct {
		name  string
		start func() *testenv.S3
		own   func()
	}{
		{"SeaweedFS", func() *testenv.S3 { return store }, func() {}},
		{"MinIO", func() *testenv.S3 { return testenv.StartMinIO() }, minioSpecs},
		{"Garage", func() *testenv.S3 { garage = testenv.StartGarage(); return garage.S3 }, garageSpecs},
		{"Ceph", func() *testenv.S3 { ceph = testenv.StartCeph(); return ceph.S3 }, cephSpecs},
	} {
		Context("on "+tested.name, func() {
			BeforeAll(func() {
				Expect(table[0][column+1]).To(HavePrefix(tested.name))
				DeferCleanup(func(usual *testenv.S3) { store = usual }, store)
				store, example = tested.start(), testenv.RepoPath("examples", "stores", strings.ToLower(tested.name)+".yaml")
			})
			for i, row := range storeRows {
				It(row.title, func(ctx context.Context) {
					Expect(table[i+1][0]).To(Equal(row.title))
					Expect(row.cell(ctx)).To(Equal(table[i+1][column+1]), "docs/stores.md has another result")
				})
			}
			It("passes check-store with its example, which leaves nothing", checkExample)
			wrongKeySpecs()
			tested.own()
		})
	}
})

func checkExample(ctx context.Context) {
	bucket := store.NewBucket()
	source, err := checkstore.FromFile(strings.NewReader(strings.Replace(exampleWith(store), "bucket: volumes", "bucket: "+bucket, 1)), "")
	Expect(err).NotTo(HaveOccurred())
	target, err := checkstore.NewTarget(ctx, source, checkstore.Flags{Endpoint: store.Endpoint})
	Expect(err).NotTo(HaveOccurred())
	report := checkstore.Run(ctx, target, 2*time.Minute)
	Expect(report.Verdict).To(Equal(checkstore.Usable), "%+v", report.Checks)
	Expect(store.List(bucket, "")).To(BeEmpty())
	Expect(uploadsIn(ctx, bucket, report.Prefix)).To(BeEmpty())
}

// tableOfStores returns the cells of the page's one table, with its heading.
func tableOfStores() (table [][]string) {
	GinkgoHelper()
	page, err := os.ReadFile(testenv.RepoPath("docs", "stores.md"))
	Expect(err).NotTo(HaveOccurred())
	for line := range strings.Lines(string(page)) {
		if row, ok := strings.CutPrefix(line, "| "); ok {
			table = append(table, strings.Split(strings.TrimSuffix(row, " |\n"), " | "))
		}
	}
	Expect(table).To(HaveLen(1 + len(storeRows)))
	return table
}

// examplePod has the volume of a new claim of the store's example class, and has not mounted it yet.
func examplePod(engine v1alpha1.Engine) (p *pod, prefix string) {
	GinkgoHelper()
	p = newPod(engine)
	pv := provisioned(newClaim(exampleClass(p.bucket, store)))
	p.source = volume.SourceOfPV(pv, &v1alpha1.MountpointClusterSpec{Engine: engine})
	return p, class.LocationOf(pv).MountPrefix()
}

func filesUnder(engine v1alpha1.Engine) func(context.Context) string {
	return func(ctx context.Context) string {
		p, prefix := examplePod(engine)
		store.Put(p.bucket, prefix+"emptied", []byte("old"))
		p.mount()
		// The first upload has several parts, all of which can be under way before the store has refused one.
		sizes := []int{21<<20 + 1, 8 << 20, 1, 0}
		local, want := GinkgoT().TempDir(), map[string][]byte{"touched": {}, "emptied": {}}
		p.sh("mkdir dir")
		for _, size := range sizes {
			name, data := fmt.Sprintf("dir/a b+é&%d", size), make([]byte, size)
			_, _ = rand.Read(data)
			Expect(os.WriteFile(filepath.Join(local, "file"), data, 0o600)).To(Succeed())
			p.sh(fmt.Sprintf("cp %s/file '%s'; cmp %[1]s/file '%[2]s' || test %d = 0", local, name, size))
			want[name] = data
		}
		p.sh("touch touched; : > emptied")
		for name, data := range want {
			Eventually(func() (bool, error) {
				stored, err := p.object(prefix + name)()
				return bytes.Equal(stored, data), err
			}).Should(BeTrue(), name)
		}
		Eventually(p.ask).Should(HaveField("Pending", BeZero()))
		Eventually(uploadsIn).WithArguments(ctx, p.bucket, prefix).Should(BeEmpty())

		By("reading and deleting them through a new mount")
		p.mount()
		for name, data := range want {
			Expect(p.sh("md5sum < '" + name + "'")).To(HavePrefix(md5sum(data)))
			p.sh("rm '" + name + "'")
		}
		Eventually(store.List).WithArguments(p.bucket, prefix).Should(Or(BeEmpty(), HaveEach(HaveSuffix("/"))))
		Expect(p.notices()).To(BeEmpty())
		return works
	}
}

func uploadsIn(ctx context.Context, bucket, prefix string) ([]string, error) {
	out, err := store.Client.ListMultipartUploads(ctx, &s3.ListMultipartUploadsInput{Bucket: &bucket, Prefix: &prefix})
	if err != nil {
		return nil, err
	}
	var keys []string
	for _, upload := range out.Uploads {
		keys = append(keys, *upload.Key)
	}
	return keys, nil
}

func renamesByCopy(context.Context) string {
	p, prefix := examplePod(mountpoint)
	p.source.Attributes[volume.AttributeRenameByCopy] = "true"
	store.Put(p.bucket, prefix+"model", []byte("old"))
	p.mount()
	Expect(p.sh("echo -n new > model.tmp; mv model.tmp model; cat model")).To(Equal("new"))
	Expect(store.List(p.bucket, prefix)).To(ConsistOf(prefix + "model"))
	Expect(p.object(prefix + "model")()).To(BeEquivalentTo("new"))
	return works
}

func writesUnguarded(context.Context) string {
	p, prefix := examplePod(mountpoint)
	p.source.Attributes[volume.AttributeStoreGuard] = "false"
	p.mount()
	if _, err := p.try("cp /etc/passwd file"); err != nil {
		Eventually(p.notices).Should(notice(protocol.Refused, "storeGuard"))
		return "All fail"
	}
	p.sh(": > empty")
	stored := func() bool { return slices.Contains(store.List(p.bucket, prefix), prefix+"empty") }
	Eventually(func() bool { return stored() || len(p.notices()) > 0 }).Should(BeTrue())
	if !stored() {
		Expect(p.notices()).To(notice(protocol.UploadFailed, "storeGuard"))
		return "Empty files are lost"
	}
	p.sh("mv file renamed")
	Expect(p.object(prefix + "renamed")()).To(BeEmpty())
	return "A rename empties its target"
}

func conditionalWrites(ctx context.Context) string {
	bucket := store.NewBucket()
	store.Put(bucket, "key", []byte("first"))
	_, err := store.Client.PutObject(ctx, &s3.PutObjectInput{Bucket: &bucket, Key: new("key"), Body: strings.NewReader("second"), IfNoneMatch: new("*")})
	if err == nil {
		return "Ignored"
	}
	Expect(err).To(MatchError(ContainSubstring("PreconditionFailed")))
	return works
}
