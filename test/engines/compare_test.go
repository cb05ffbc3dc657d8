package engines

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

func workload(name string) string {
	return fmt.Sprintf("%q %q %s", os.Getenv("PYTHON"), testenv.RepoPath("test", "engines", "testdata", "workloads.py"), name)
}

// onDisk runs a workload on a local disk, and returns the files that it leaves.
func onDisk(name string) map[string][]byte {
	GinkgoHelper()
	cmd := exec.Command("bash", "-c", workload(name))
	cmd.Dir, cmd.Stderr = GinkgoT().TempDir(), GinkgoWriter
	Expect(cmd.Run()).To(Succeed())
	files := map[string][]byte{}
	Expect(fs.WalkDir(os.DirFS(cmd.Dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[path], err = os.ReadFile(filepath.Join(cmd.Dir, path))
		}
		return err
	})).To(Succeed())
	return files
}

// outcome runs a workload on a mount, and compares the objects with the files on a disk.
func outcome(p *pod, name string, want map[string][]byte) string {
	GinkgoHelper()
	p.mount()
	verdict := "Works"
	if _, err := p.try(workload(name)); err != nil {
		verdict = "Fails"
		GinkgoWriter.Println(err)
	}
	Eventually(p.ask).WithPolling(100 * time.Millisecond).MustPassRepeatedly(10).Should(And(HaveField("Pending", 0), HaveField("Names", BeEmpty())))
	var same, different, extra int
	for _, key := range store.List(p.bucket, "") {
		if strings.HasSuffix(key, "/") {
			continue
		}
		got, err := store.Get(p.bucket, key)
		Expect(err).NotTo(HaveOccurred())
		switch content, wanted := want[key]; {
		case !wanted:
			extra++
		case bytes.Equal(got, content):
			same++
		default:
			different++
		}
	}
	verdict += fmt.Sprintf(": %d of %d identical", same, len(want))
	if different > 0 {
		verdict += fmt.Sprintf(", %d different", different)
	}
	if extra > 0 {
		verdict += fmt.Sprintf(", %d extra", extra)
	}
	return verdict
}

var _ = DescribeTable("The table in docs/engines.md", Label("compare"), func(title, name string) {
	Expect(mountS3()).NotTo(BeEmpty(), "put mount-s3 on PATH, or name it in MOUNT_S3")
	Expect(os.Getenv("PYTHON")).NotTo(BeEmpty(), "run `make compare-engines`")
	want := onDisk(name)
	row := fmt.Sprintf("| %s | %s | %s |", title, outcome(newPod(mountpoint), name, want), outcome(newPod(rclone), name, want))
	AddReportEntry(row)
	page, err := os.ReadFile(testenv.RepoPath("docs", "engines.md"))
	Expect(err).NotTo(HaveOccurred())
	Expect(strings.Contains(string(page), row)).To(BeTrue(), "the page lacks the row\n%s", row)
},
	Entry(nil, "Parquet, written and read by pyarrow", "parquet"),
	Entry(nil, "A checkpoint, renamed over the last", "checkpoint"),
	Entry(nil, "`np.savez`", "savez"),
	Entry(nil, "SQLite", "sqlite"),
	Entry(nil, "A log, opened to append three times", "log"),
	Entry(nil, "`tar -x`", "tar"),
	Entry(nil, "`rsync -a`", "rsync"),
)
