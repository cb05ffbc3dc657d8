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

	It("is found in an error that wraps it, or is made of a plain error", func() {
		Expect(problem.From(fmt.Errorf("listing: %w", missing), "Other")).To(Equal(missing))
		Expect(problem.From(errors.New("plain"), "Other")).To(Equal(problem.Problem{Reason: "Other", Cause: "plain"}))
	})
})
