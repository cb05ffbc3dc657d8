// Command packaging derives the OLM bundle, its catalog and the Helm chart's generated files from
// config/. Run it in the repository's root, with `make bundle`.
package main

import (
	"flag"
	"log"
	"maps"
	"os"
	"path/filepath"
)

// Folders that hold generated files alone. They are emptied first, so that no stale file stays.
var generatedFolders = []string{"bundle", "catalog", chartDir + "/crds", chartDir + "/files"}

const notice = "Generated from config/ by `make bundle`. Do not edit."

// The images in the committed files.
const (
	defaultImage       = "mountpoint-operator:dev"
	defaultBundleImage = "mountpoint-operator-bundle:dev"
)

// files maps paths from the repository's root to their content.
type files map[string][]byte

func main() {
	log.SetFlags(0)
	image := flag.String("image", defaultImage, "the operator's image; name it by digest for disconnected clusters")
	bundleImage := flag.String("bundle-image", defaultBundleImage, "the bundle's image, which the catalog names")
	flag.Parse()
	generated, err := generate(".", *image, *bundleImage)
	if err == nil {
		err = generated.write(".")
	}
	if err != nil {
		log.Fatal("packaging: ", err)
	}
}

func generate(root, image, bundleImage string) (files, error) {
	src, err := readSource(root, image, bundleImage)
	if err != nil {
		return nil, err
	}
	all := files{}
	for _, part := range []func() (files, error){src.bundle, src.catalog, src.chart} {
		some, err := part()
		if err != nil {
			return nil, err
		}
		maps.Copy(all, some)
	}
	return all, nil
}

func (f files) write(root string) error {
	for _, folder := range generatedFolders {
		if err := os.RemoveAll(filepath.Join(root, folder)); err != nil {
			return err
		}
	}
	for path, content := range f {
		path = filepath.Join(root, path)
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, content, 0o644); err != nil {
			return err
		}
	}
	return nil
}
