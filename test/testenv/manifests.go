package testenv

import (
	"bufio"
	"errors"
	"io"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

// DecodeManifests returns the objects in YAML text. An unknown field fails the spec.
func DecodeManifests(text string) []client.Object {
	GinkgoHelper()
	decoder := serializer.NewCodecFactory(NewScheme(), serializer.EnableStrict).UniversalDeserializer()
	var objects []client.Object
	for reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text))); ; {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return objects
		}
		Expect(err).NotTo(HaveOccurred())
		if asJSON, _ := yaml.YAMLToJSON(document); string(asJSON) == "null" {
			continue
		}
		decoded, _, err := decoder.Decode(document, nil, nil)
		Expect(err).NotTo(HaveOccurred())
		object, ok := decoded.(client.Object)
		Expect(ok).To(BeTrue(), "%T is not an object", decoded)
		objects = append(objects, object)
	}
}
