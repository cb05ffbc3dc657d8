// Package command runs the binary's subcommands and turns their errors into exit codes.
package command

import (
	"context"
	"errors"
	"fmt"
	"os"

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

// Execute runs the subcommand that the arguments name, and returns the exit code.
// Each subcommand handles signals for itself.
func Execute(subcommands ...*cobra.Command) int {
	root := &cobra.Command{
		Use:           names.Binary,
		Short:         "S3 buckets as Kubernetes volumes",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(subcommands...)
	err := root.ExecuteContext(context.Background())
	if err == nil {
		return 0
	}
	exit := &ExitError{Code: 1, Err: err}
	errors.As(err, &exit)
	if exit.Err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
	}
	return exit.Code
}
