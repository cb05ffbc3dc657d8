// Command generate writes the files that derive from the table of rights, under the given directory.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/mountpoint-operator/mountpoint-operator/internal/install/rights"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: generate REPOSITORY-ROOT")
	}
	files, err := rights.Files()
	if err != nil {
		log.Fatal(err)
	}
	for path, content := range files {
		if err := os.WriteFile(filepath.Join(os.Args[1], path), content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
