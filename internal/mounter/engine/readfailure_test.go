package engine

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestAFilesNameIsNotTakenForTheStoresAnswer(t *testing.T) {
	g := NewWithT(t)
	g.Expect(ReadFailure(`getattr failed: inode error: file "forbidden.txt" does not exist in parent inode 2 (full key "throttled/")`)).To(BeEmpty())
	g.Expect(ReadFailure(`lookup failed: inode error: error from ObjectClient: key "a": Forbidden: Access Denied`)).To(ContainSubstring(Denied))
}
