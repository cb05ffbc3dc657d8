package rights_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/install/rights"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

func TestRights(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Rights")
}

var _ = Describe("The table of rights", func() {
	It("matches the files generated from it", func() {
		files, err := rights.Files()
		Expect(err).NotTo(HaveOccurred())
		Expect(files).To(HaveLen(2))
		for path, content := range files {
			Expect(os.ReadFile(filepath.Join("..", "..", "..", path))).To(Equal(content), "%s is stale; run: go generate ./internal/install/rights", path)
		}
	})

	It("gives a reason for each right, and has no wildcard and no way to gain more", func() {
		for _, component := range []names.Component{names.ComponentOperator, names.ComponentController, names.ComponentNode, names.ComponentMounter} {
			for _, right := range rights.Of(component) {
				Expect(right.Reason).To(HaveSuffix("."), "%+v", right)
				Expect(right.Group+right.Resources+right.Names+right.Verbs).NotTo(ContainSubstring("*"), "%+v", right)
				Expect(strings.Fields(right.Verbs)).To(HaveEach(BeElementOf("get", "list", "watch", "create", "update", "patch", "delete", "use")), "%+v", right)
			}
		}
	})

	It("keeps the operands away from Secrets and from other people's pods", func() {
		verbs := func(component names.Component, resource string, scopes ...rights.Scope) (all []string) {
			for _, right := range rights.Of(component) {
				if slices.Contains(strings.Fields(right.Resources), resource) && right.Names == "" && slices.Contains(scopes, right.Scope) {
					all = append(all, strings.Fields(right.Verbs)...)
				}
			}
			return all
		}
		everywhere := []rights.Scope{rights.Cluster, rights.OperatorNamespace, rights.MountNamespace}
		Expect(verbs(names.ComponentNode, "secrets", everywhere...)).To(BeEmpty())
		Expect(verbs(names.ComponentNode, "pods", everywhere...)).To(HaveEach("get"))
		Expect(verbs(names.ComponentController, "secrets", everywhere...)).To(HaveEach("get"))
		Expect(verbs(names.ComponentController, "pods", rights.Cluster, rights.OperatorNamespace)).To(ConsistOf("get", "list", "watch"))
	})
})
