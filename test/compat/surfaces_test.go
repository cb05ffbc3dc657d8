package compat

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// A surface is a list of lines, one for each thing that users can rely on.

var binary string

var _ = BeforeSuite(func() {
	binary = filepath.Join(GinkgoT().TempDir(), "mountpoint-operator")
	run("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, ".")
})

func run(program string, args ...string) string {
	GinkgoHelper()
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = testenv.RepoPath(), &stderr
	out, err := cmd.Output()
	Expect(err).NotTo(HaveOccurred(), "%s: %s", cmd, &stderr)
	return string(out)
}

// crdSurface describes the CRDs that the binary installs.
func crdSurface() (lines []string) {
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(run(binary, "manifests", "--image", "localhost/any:1")))
	for {
		var crd apiextensionsv1.CustomResourceDefinition
		err := decoder.Decode(&crd)
		if errors.Is(err, io.EOF) {
			return lines
		}
		Expect(err).NotTo(HaveOccurred())
		for _, version := range crd.Spec.Versions {
			if !version.Served {
				continue
			}
			kind := version.Name + " " + crd.Spec.Names.Kind
			for _, name := range append(crd.Spec.Names.ShortNames, crd.Name) {
				lines = append(lines, fmt.Sprintf("%s named %s, scope %s", kind, name, crd.Spec.Scope))
			}
			lines = append(lines, fields(kind, version.Schema.OpenAPIV3Schema)...)
		}
	}
}

func fields(path string, schema *apiextensionsv1.JSONSchemaProps) []string {
	lines := []string{strings.TrimSpace(path + " " + schema.Type)}
	for _, value := range schema.Enum {
		lines = append(lines, fmt.Sprintf("%s may be %s", path, value.Raw))
	}
	for name, property := range schema.Properties {
		lines = append(lines, fields(path+"."+name, &property)...)
	}
	if schema.Items != nil {
		lines = append(lines, fields(path+"[]", schema.Items.Schema)...)
	}
	if values := schema.AdditionalProperties; values != nil && values.Schema != nil {
		lines = append(lines, fields(path+".*", values.Schema)...)
	}
	return lines
}

// commandSurface lists the subcommands, and the flags in the help of each.
func commandSurface() (lines []string) {
	commands := []string{"prepare"} // Helm's hook is left out of the help.
	for _, match := range regexp.MustCompile(`(?m)^(\w[\w-]*)\t`).FindAllStringSubmatch(run(binary, "__complete", ""), -1) {
		commands = append(commands, match[1])
	}
	for _, command := range commands {
		lines = append(lines, command)
		for _, match := range regexp.MustCompile(`(?m)^  (?:(-\w), | {4})(--[\w-]+)`).FindAllStringSubmatch(run(binary, command, "--help"), -1) {
			lines = append(lines, command+" "+match[2], strings.TrimSpace(command+" "+match[1]))
		}
	}
	return lines
}

// metricSurface lists the metrics' names in the code that the binary is built from. Serving them takes a
// cluster, so the end-to-end upgrade spec compares the series and their labels.
func metricSurface() (lines []string) {
	const ourFiles = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`
	name := regexp.MustCompile(`^"(mountpoint_\w+)"$`)
	for path := range strings.Lines(run("go", "list", "-buildvcs=false", "-deps", "-f", ourFiles, ".")) {
		file, err := parser.ParseFile(token.NewFileSet(), strings.TrimSpace(path), nil, parser.SkipObjectResolution)
		Expect(err).NotTo(HaveOccurred())
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.BasicLit); ok && name.MatchString(literal.Value) {
				lines = append(lines, strings.Trim(literal.Value, `"`))
			}
		}
	}
	return lines
}

// apiSurface lists what a program that imports a package under api/ can name, with types and constants' values.
func apiSurface() (lines []string) {
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(strings.TrimSpace(run("go", "list", "-export", "-f", "{{.Export}}", path)))
	})
	for path := range strings.FieldsSeq(run("go", "list", "./api/...")) {
		pkg, err := compiled.Import(path)
		Expect(err).NotTo(HaveOccurred())
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				lines = append(lines, describe(pkg.Name()+"."+name, object)...)
			}
		}
	}
	return lines
}

func describe(name string, object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("%s const %s = %s", name, typeText(object.Type()), object.Val().ExactString())}
	case *types.TypeName:
		var lines []string
		if structure, ok := object.Type().Underlying().(*types.Struct); ok {
			lines = append(lines, name+" type struct")
			for field := range structure.Fields() {
				if field.Exported() {
					lines = append(lines, describe(name+"."+field.Name(), field)...)
				}
			}
		} else {
			lines = append(lines, name+" type "+typeText(object.Type().Underlying()))
		}
		// The methods of embedded fields are their own packages' to keep.
		for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
			if method.Obj().Exported() && method.Obj().Pkg() == object.Pkg() {
				lines = append(lines, describe(name+"."+method.Obj().Name(), method.Obj())...)
			}
		}
		return lines
	default:
		return []string{name + " " + typeText(object.Type())}
	}
}

// typeText leaves out the names of a function's parameters, which no caller depends on.
func typeText(t types.Type) string {
	if signature, ok := t.(*types.Signature); ok {
		unnamed := func(tuple *types.Tuple) *types.Tuple {
			var variables []*types.Var
			for variable := range tuple.Variables() {
				variables = append(variables, types.NewParam(token.NoPos, nil, "", variable.Type()))
			}
			return types.NewTuple(variables...)
		}
		t = types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
	}
	return types.TypeString(t, (*types.Package).Name)
}
