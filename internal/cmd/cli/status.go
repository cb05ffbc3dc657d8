package cli

import (
	"fmt"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/status"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/command"
)

// StatusCommand returns the command `status`.
func StatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the driver's units, nodes and mounts, problems first",
		Long: `Show the driver's units, nodes and mounts, problems first. With -n, only that namespace's mounts are shown.

Exits 0 when all is well, 1 when it finds a problem, and 2 when it cannot tell.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	output := addFormat(cmd)
	onCluster(cmd, func(in invocation) error {
		snapshot, err := status.Collect(in.cmd.Context(), in.view)
		if apierrors.IsForbidden(err) {
			return fmt.Errorf(`%w; "status" needs cluster-wide rights, but "explain pod/NAME" works with a namespace's`, err)
		}
		if err != nil {
			return err
		}
		report := status.Summarize(snapshot, in.flags.ExplicitNamespace())
		if err := output.write(in.cmd.OutOrStdout(), report); err != nil || report.Healthy {
			return err
		}
		return &command.ExitError{Code: exitProblem}
	})
	return cmd
}
