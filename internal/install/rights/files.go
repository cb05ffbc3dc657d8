package rights

import (
	"bytes"
	"fmt"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const notice = `Generated from internal/install/rights/table.go by "go generate ./internal/install/rights". Do not edit.`

// Files returns the generated files, by their paths from the repository's root.
func Files() (map[string][]byte, error) {
	meta := metav1.ObjectMeta{Name: names.Operator, Labels: names.ComponentOperator.Labels()}
	version := rbacv1.SchemeGroupVersion.String()
	clusterRole, err := yaml.Marshal(rbacv1.ClusterRole{
		TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: "ClusterRole"}, ObjectMeta: meta, Rules: OperatorRules(Cluster),
	})
	if err != nil {
		return nil, err
	}
	meta.Namespace = names.DefaultNamespace
	role, err := yaml.Marshal(rbacv1.Role{
		TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: "Role"}, ObjectMeta: meta, Rules: OperatorRules(OperatorNamespace),
	})
	if err != nil {
		return nil, err
	}
	return map[string][]byte{
		"config/rbac/role.yaml": fmt.Appendf(nil, "# %s\n%s---\n%s", notice, clusterRole, role),
		"docs/rights.md":        page(),
	}, nil
}

func page() []byte {
	var out bytes.Buffer
	fmt.Fprintf(&out, "<!-- %s -->\n# Rights\n\n", notice)
	out.WriteString("Each role has the rights below and no others. Mount pods have no API token.\n\n" +
		"The operator has neither `escalate` nor `bind`, so it also holds every right of the other roles,\n" +
		"including the optional ones. It holds those of the mount pods' namespace cluster-wide, because that namespace is\n" +
		"chosen after installation.\n")
	for _, role := range []struct {
		title, account string
		component      names.Component
	}{
		{"Mount pods", names.Mounter, names.ComponentMounter},
		{"Node plugin", names.Node, names.ComponentNode},
		{"Controller", names.Controller, names.ComponentController},
		{"Operator", names.Operator, names.ComponentOperator},
	} {
		fmt.Fprintf(&out, "\n## %s\n\nService account `%s`.\n\n| Resources | Verbs | Where | Why |\n|---|---|---|---|\n", role.title, role.account)
		for _, right := range Of(role.component) {
			out.WriteString(right.row())
		}
	}
	fmt.Fprintf(&out, "\n## Metrics reader\n\nService account `%s`, made for the PodMonitor. It may `get` the non-resource URL `/metrics`.\n", names.MetricsReader)
	return out.Bytes()
}

func (r Right) row() string {
	what := "`" + strings.ReplaceAll(r.Resources, " ", "`, `") + "`"
	if r.Group != core {
		what += " (" + r.Group + ")"
	}
	if r.Names != "" {
		what += " named `" + r.Names + "`"
	}
	where := string(r.Scope)
	if r.Only != "" {
		where += ", only " + string(r.Only)
	}
	return fmt.Sprintf("| %s | %s | %s | %s |\n", what, strings.ReplaceAll(r.Verbs, " ", ", "), where, r.Reason)
}
