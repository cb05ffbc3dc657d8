// Package cli has the commands with which people diagnose the driver and its volumes.
package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/term"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/view"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/command"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/kubeflags"
)

// The exit codes beside 0.
const (
	exitProblem = 1
	exitUnknown = command.ExitUsage
)

// invocation is one run of a command against a cluster.
type invocation struct {
	cmd   *cobra.Command
	args  []string
	flags *kubeflags.Flags
	view  *view.View
}

// onCluster gives cmd kubectl's flags, and makes it connect and call run. An error of run's
// means that the command cannot tell, unless it has an exit code of its own.
func onCluster(cmd *cobra.Command, run func(invocation) error) *kubeflags.Flags {
	flags := kubeflags.Add(cmd.Flags())
	completeKubeFlags(cmd, flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		v, err := connect(flags)
		if err == nil {
			err = run(invocation{cmd: cmd, args: args, flags: flags, view: v})
		}
		if exit := (*command.ExitError)(nil); err == nil || errors.As(err, &exit) {
			return err
		}
		return &command.ExitError{Code: exitUnknown, Err: err}
	}
	return flags
}

func connect(flags *kubeflags.Flags) (*view.View, error) {
	log.SetLogger(logr.Discard())
	config, err := flags.Config()
	if err != nil {
		return nil, err
	}
	return view.New(config)
}

// format is the value of -o.
type format string

func addFormat(cmd *cobra.Command) *format {
	value := format("text")
	cmd.Flags().VarP(&value, "output", "o", "Output format: text, json or yaml")
	completeFlag(cmd, "output", cobra.FixedCompletions([]string{"text", "json", "yaml"}, cobra.ShellCompDirectiveNoFileComp))
	return &value
}

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(value string) error {
	if value != "text" && value != "json" && value != "yaml" {
		return errors.New("use text, json or yaml")
	}
	*f = format(value)
	return nil
}

type report interface{ Print(*term.Page) }

func (f *format) write(out io.Writer, r report) error {
	switch *f {
	case "json":
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(r)
	case "yaml":
		text, err := yaml.Marshal(r)
		if err == nil {
			_, err = out.Write(text)
		}
		return err
	default:
		page := term.NewPage(out)
		r.Print(page)
		_, err := io.WriteString(out, page.String())
		return err
	}
}

// The kinds of object that a command can be asked about.
const (
	kindPod      = "pod"
	kindClaim    = "pvc"
	kindSnapshot = "volumesnapshot"
)

// parseTarget reads KIND/NAME, KIND NAME or a pod's NAME, with kubectl's spellings of the kinds.
func parseTarget(args []string) (kind, name string, err error) {
	parts := strings.Split(strings.Join(args, "/"), "/")
	if len(parts) == 1 {
		parts = []string{kindPod, parts[0]}
	}
	if len(parts) != 2 || parts[1] == "" {
		return "", "", errors.New("name one object, as pod/NAME or pvc/NAME; give its namespace with -n")
	}
	switch strings.ToLower(parts[0]) {
	case "po", "pod", "pods":
		return kindPod, parts[1], nil
	case "pvc", "pvcs", "persistentvolumeclaim", "persistentvolumeclaims":
		return kindClaim, parts[1], nil
	case "vs", "volumesnapshot", "volumesnapshots":
		return kindSnapshot, parts[1], nil
	default:
		return "", "", fmt.Errorf("%q is neither pod nor pvc nor volumesnapshot; write pod/NAME, pvc/NAME or volumesnapshot/NAME, and give the namespace with -n", parts[0])
	}
}
