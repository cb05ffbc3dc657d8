// Package docs checks the manual and the example manifests.
package docs

import (
	"io/fs"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

const root = "../.."

func TestDocs(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Docs")
}

// filesUnder lists the files in a directory of the repository that have one of the extensions.
func filesUnder(dir string, extensions ...string) []string {
	GinkgoHelper()
	var files []string
	Expect(filepath.WalkDir(filepath.Join(root, dir), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist"}, entry.Name()):
			return fs.SkipDir
		case slices.Contains(extensions, filepath.Ext(path)):
			files = append(files, path)
		}
		return nil
	})).To(Succeed())
	Expect(files).NotTo(BeEmpty(), dir)
	return files
}
