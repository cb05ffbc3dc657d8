package term

import (
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = DescribeTable("A page", func(device, noColor, want string) {
	GinkgoT().Setenv("TERM", "xterm")
	GinkgoT().Setenv("NO_COLOR", noColor)
	out, err := os.OpenFile(device, os.O_WRONLY, 0)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(out.Close)
	page := NewPage(out)
	page.Table("", [][]Cell{{{Text: "no", Color: Red}, {Text: "a\x1b\nb"}}, Cells("yes", "c")})
	Expect(page.String()).To(Equal(want))
},
	Entry("has colour on a terminal, but never another's escapes", "/dev/ptmx", "", "\x1b[31mno\x1b[0m   a  b\nyes  c\n"),
	Entry("has none with NO_COLOR", "/dev/ptmx", "1", "no   a  b\nyes  c\n"),
	Entry("has none elsewhere", os.DevNull, "", "no   a  b\nyes  c\n"),
)
