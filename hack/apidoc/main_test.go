package main

import (
	"os"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

func TestAPIDoc(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "API reference")
}

var _ = Describe("The API reference", func() {
	var text string
	BeforeEach(func() {
		var err error
		text, err = render("../../config/crd/bases")
		Expect(err).NotTo(HaveOccurred())
	})

	It("is what docs/api.md holds", func() {
		Expect(os.ReadFile("../../docs/api.md")).To(BeEquivalentTo(text), `run "make generate"`)
	})

	It("gives types, defaults and required fields", func() {
		Expect(text).To(ContainSubstring("| `engine` | `mountpoint`, `s3fs`, `rclone` | `mountpoint` | Engine serves"))
		Expect(text).To(ContainSubstring("| `storageClasses` | list of [object](#mountpointclusterspecstorageclasses) |  |"))
		Expect(text).To(ContainSubstring("| `nodeName` | string | required |"))
		Expect(text).To(ContainSubstring("| `tolerations` | list of Kubernetes `Toleration` |"))
	})

	It("describes every field", func() {
		Expect(text).NotTo(MatchRegexp(`(?m)\|  \|$`))
	})
})
