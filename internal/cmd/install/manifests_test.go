package install_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/config"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/install"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

func TestManifests(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Manifests")
}

func run(args ...string) (string, error) {
	command, out := install.ManifestsCommand(), &bytes.Buffer{}
	command.SilenceUsage, command.SilenceErrors = true, true
	command.SetArgs(append([]string{}, args...))
	command.SetOut(out)
	err := command.Execute()
	return out.String(), err
}

// normalized returns each document as JSON, without the empty structs that Go's types add.
func normalized(text string) []string {
	GinkgoHelper()
	var documents []string
	for document := range strings.SplitSeq(strings.TrimPrefix(text, "---\n"), "\n---\n") {
		encoded, err := yaml.YAMLToJSON([]byte(document + "\n"))
		Expect(err).NotTo(HaveOccurred())
		documents = append(documents, strings.NewReplacer(`,"status":{}`, "", `,"spec":{}`, "", `"strategy":{},`, "").Replace(string(encoded)))
	}
	return documents
}

var _ = Describe("manifests", func() {
	It("prints what kustomize builds from config/default, in another namespace and with another image", func() {
		overlay := GinkgoT().TempDir()
		Expect(os.CopyFS(overlay, config.Files)).To(Succeed())
		Expect(os.CopyFS(filepath.Join(overlay, "default"), os.DirFS(testenv.RepoPath("config", "default")))).To(Succeed())
		crds, err := os.ReadFile(testenv.RepoPath("config", "crd", "kustomization.yaml"))
		Expect(err).NotTo(HaveOccurred())
		Expect(os.WriteFile(filepath.Join(overlay, "crd", "kustomization.yaml"), crds, 0o600)).To(Succeed())
		Expect(os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), []byte(
			"resources: [default]\nnamespace: storage\nimages: [{name: mountpoint-operator, newName: registry.test/operator, newTag: v2}]\n"), 0o600)).To(Succeed())
		built, err := exec.Command(filepath.Join(testenv.Program("envtest"), "kubectl"), "kustomize", overlay).Output()
		Expect(err).NotTo(HaveOccurred())

		printed, err := run("--image", "registry.test/operator:v2", "--namespace", "storage")
		Expect(err).NotTo(HaveOccurred())
		Expect(printed).NotTo(ContainSubstring(names.DefaultNamespace))
		Expect(normalized(printed)).To(ConsistOf(normalized(string(built))))
	})

	It("lets the operator tolerate another driver name's start-up taint", func() {
		Expect(run("--image", "image", "--driver-name", "s3.example.com")).To(ContainSubstring("key: s3.example.com/agent-not-ready"))
	})

	DescribeTable("prints nothing for bad input",
		func(message string, args ...string) {
			out, err := run(args...)
			Expect(err).To(MatchError(ContainSubstring(message)))
			Expect(out).To(BeEmpty())
		},
		Entry("no image", "--image"),
		Entry("an image with a line break", "is not an image", "--image", "a\nkind: Pod"),
		Entry("a bad namespace", "--namespace", "--image", "image", "--namespace", "My_Namespace"),
		Entry("a bad driver name", "--driver-name", "--image", "image", "--driver-name", "a/b"))
})
