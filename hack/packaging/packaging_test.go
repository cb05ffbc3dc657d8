package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const digest = "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"

func TestPackaging(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Packaging")
}

// generateInto writes the generated files for an image into a new folder, beside a copy of the chart.
func generateInto(image string) string {
	GinkgoHelper()
	dir := GinkgoT().TempDir()
	Expect(os.CopyFS(filepath.Join(dir, chartDir), os.DirFS(testenv.RepoPath(chartDir)))).To(Succeed())
	generated, err := generate(testenv.RepoPath(), image, defaultBundleImage)
	Expect(err).NotTo(HaveOccurred())
	Expect(generated.write(dir)).To(Succeed())
	return dir
}

// run returns a program's output. The error holds what it wrote to stderr.
func run(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%w: %s", err, &stderr)
	}
	return string(out), err
}

func mustRun(program string, args ...string) string {
	GinkgoHelper()
	out, err := run(exec.Command(program, args...))
	Expect(err).NotTo(HaveOccurred(), out)
	return out
}

func readFile(elem ...string) string {
	GinkgoHelper()
	content, err := os.ReadFile(filepath.Join(elem...))
	Expect(err).NotTo(HaveOccurred())
	return string(content)
}

var _ = Describe("The generator", func() {
	It("refuses what is not an image", func() {
		Expect(generate(testenv.RepoPath(), "my image", defaultBundleImage)).Error().To(MatchError(ContainSubstring(`"my image" is not an image`)))
		Expect(generate(testenv.RepoPath(), defaultImage, "")).Error().To(MatchError(ContainSubstring(`"" is not an image`)))
	})

	It("removes a file that it no longer makes", func() {
		dir := generateInto(defaultImage)
		Expect(files{"bundle/manifests/new.yaml": nil}.write(dir)).To(Succeed())
		Expect(filepath.Glob(filepath.Join(dir, "bundle", "*", "*"))).To(ConsistOf(HaveSuffix("new.yaml")))
	})

	It("uses config/'s image by default", func() {
		Expect(readFile(testenv.RepoPath("config", "manager", "manager.yaml"))).To(ContainSubstring("image: " + defaultImage + "\n"))
	})
})
