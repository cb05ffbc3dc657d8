// Package property runs rapid's checks inside a Ginkgo spec, with a fixed seed.
package property

import (
	"flag"
	"os"
	"slices"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"
)

// Check tries the property on that many cases. The command line has the last word, as in
// `go test -rapid.checks=500 -rapid.seed=7`.
func Check(cases int, property func(*rapid.T, Gomega)) {
	GinkgoHelper()
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": strconv.Itoa(cases), "rapid.nofailfile": "true"} {
		if !slices.ContainsFunc(os.Args, func(arg string) bool { return strings.HasPrefix(strings.TrimLeft(arg, "-"), name) }) {
			Expect(flag.Set(name, value)).To(Succeed())
		}
	}
	rapid.Check(GinkgoT(), func(t *rapid.T) { property(t, NewWithT(t)) })
}
