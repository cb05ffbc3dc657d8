package problem_test

import (
	"errors"
	"fmt"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

func TestProblem(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Problem")
}

var _ = Describe("A problem", func() {
	missing := problem.New("NoSuchBucket", "bucket %q does not exist", "100%")

	It("reads as its cause and then its fix", func() {
		Expect(missing).To(MatchError(`bucket "100%" does not exist`))
		Expect(missing.WithFix(problem.Admin, "create it")).To(MatchError(`bucket "100%" does not exist; create it`))
	})

	It("crosses the API whole, whatever its text holds", func() {
		odd := problem.New("Odd", `file "a; b" is odd`).WithFix(problem.User, "rename it; then retry")
		inEvent, found := problem.FromAnnotations(odd.Annotations("data"))
		Expect(found).To(BeTrue())
		Expect(inEvent).To(Equal(odd))
		Expect(problem.Read(odd.Reason, odd.Error(), odd.Fix)).To(Equal(odd.WithFix("", "%s", odd.Fix)))
	})

	It("is read from an earlier release's sentence", func() {
		_, found := problem.FromAnnotations(nil)
		Expect(found).To(BeFalse())
		Expect(problem.Read("Old", "it broke; mend it", "")).To(Equal(problem.Problem{Reason: "Old", Cause: "it broke", Fix: "mend it"}))
		Expect(problem.Read("Old", "it broke", "")).To(Equal(problem.Problem{Reason: "Old", Cause: "it broke"}))
	})

	It("is found in an error that wraps it, or is made of a plain error", func() {
		wrapped := missing
		wrapped.Reason, wrapped.Cause = "Other", "listing: "+missing.Cause
		Expect(problem.From(fmt.Errorf("listing: %w", missing), "Other")).To(Equal(wrapped))
		Expect(problem.From(errors.New("plain"), "Other")).To(Equal(problem.Problem{Reason: "Other", Cause: "plain"}))
	})
})
