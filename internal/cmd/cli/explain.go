package cli

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/explain"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/command"
)

// ExplainCommand returns the command `explain`.
func ExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain (pod/NAME | pvc/NAME | volumesnapshot/NAME)",
		Short: "Say why a pod or claim has no working S3 volume, and how to fix it",
		Long: `Follow a pod to its claim, volume, node plugin, mount, mount pod and engine, and stop at the first
broken link. With a namespace's rights alone, the answer comes from the events in that namespace.
For a clone, a restore or a snapshot, it says how far the copy has come.

Exits 0 when all is well, 1 when it finds a problem, and 2 when it cannot tell.`,
		Example: "  kubectl mountpoint explain pod/web-0 -n shop\n  kubectl mountpoint explain pvc/data -o json",
		Args: func(_ *cobra.Command, args []string) error {
			_, _, err := parseTarget(args)
			return err
		},
	}
	output := addFormat(cmd)
	flags := onCluster(cmd, func(in invocation) error {
		evidence, err := in.collect()
		if err != nil {
			return err
		}
		report := explain.Diagnose(evidence, time.Now())
		if err := output.write(in.cmd.OutOrStdout(), report); err != nil {
			return err
		}
		switch report.Verdict {
		case explain.Healthy:
			return nil
		case explain.Problem:
			return &command.ExitError{Code: exitProblem}
		default:
			return &command.ExitError{Code: exitUnknown}
		}
	})
	cmd.ValidArgsFunction = completeTarget(flags, kindPod, kindClaim)
	return cmd
}

// collect reads the evidence on the object that the arguments name.
func (in invocation) collect() (*explain.Evidence, error) {
	kind, name, err := parseTarget(in.args)
	if err != nil {
		return nil, err
	}
	namespace, err := in.flags.Namespace()
	if err != nil {
		return nil, err
	}
	if kind == kindSnapshot {
		return explain.CollectSnapshot(in.cmd.Context(), in.view, namespace, name)
	}
	if kind == kindClaim {
		return explain.CollectClaim(in.cmd.Context(), in.view, namespace, name)
	}
	return explain.CollectPod(in.cmd.Context(), in.view, namespace, name)
}
