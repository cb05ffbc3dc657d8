// Package command runs the binary's subcommands and turns their errors into exit codes.
package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// ExitError ends the program with Code. Err is printed unless it is nil.
type ExitError struct {
	Code int
	Err  error
}

func (e *ExitError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("exit code %d", e.Code)
	}
	return e.Err.Error()
}

func (e *ExitError) Unwrap() error { return e.Err }

// ExitUsage is the exit code for a wrong command line, and for a diagnosis that cannot tell.
const ExitUsage = 2

// The file names under which kubectl finds the plugin and its completion.
const (
	pluginName     = "kubectl-mountpoint"
	completionName = "kubectl_complete-mountpoint"
)

// Execute runs the subcommand that the arguments name, and returns the exit code.
// Each subcommand handles signals for itself.
func Execute(subcommands ...*cobra.Command) int {
	return run(os.Args, os.Stdout, os.Stderr, subcommands)
}

func run(argv []string, stdout, stderr io.Writer, subcommands []*cobra.Command) int {
	program, args := strings.TrimSuffix(filepath.Base(argv[0]), ".exe"), argv[1:]
	if program == completionName {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root := newRoot(program == pluginName || program == completionName, subcommands)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	started := noteStart(subcommands)

	chosen, err := root.ExecuteContextC(context.Background())
	if err == nil {
		return 0
	}
	if !*started {
		_, _ = fmt.Fprintf(stderr, "error: %v\nSee '%s --help'.\n", err, chosen.CommandPath())
		return ExitUsage
	}
	exit := &ExitError{Code: 1, Err: err}
	errors.As(err, &exit)
	if exit.Err != nil {
		_, _ = fmt.Fprintln(stderr, "error:", err)
	}
	return exit.Code
}

func newRoot(plugin bool, subcommands []*cobra.Command) *cobra.Command {
	const people, roles = "people", "roles"
	root := &cobra.Command{
		Use:           names.Binary,
		Short:         "S3 buckets as Kubernetes volumes",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddGroup(&cobra.Group{ID: people, Title: "Install and diagnose:"})
	if plugin {
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl mountpoint"}
		root.CompletionOptions.DisableDefaultCmd = true // kubectl's own completion calls the plugin
	} else {
		root.AddGroup(&cobra.Group{ID: roles, Title: "Roles, which run in the cluster:"})
	}
	for _, subcommand := range subcommands {
		switch subcommand.Name() {
		case "operator", "controller", "certgen", "node", "mounter":
			if plugin {
				continue
			}
			subcommand.GroupID = roles
		default:
			subcommand.GroupID = people
		}
		root.AddCommand(subcommand)
	}
	return root
}

// noteStart returns a flag that is set once a subcommand runs. An error before then is about the
// command line.
func noteStart(subcommands []*cobra.Command) *bool {
	started := false
	for _, subcommand := range subcommands {
		if runE := subcommand.RunE; runE != nil {
			subcommand.RunE = func(cmd *cobra.Command, args []string) error {
				started = true
				return runE(cmd, args)
			}
		}
	}
	return &started
}
