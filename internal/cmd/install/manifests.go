// Package install has the subcommands that put the operator in and take it out.
package install

import (
	"github.com/spf13/cobra"

	"github.com/mountpoint-operator/mountpoint-operator/internal/install/manifests"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// ManifestsCommand returns the command "manifests".
func ManifestsCommand() *cobra.Command {
	var options manifests.Options
	command := &cobra.Command{
		Use:     "manifests --image IMAGE",
		Short:   "Print the manifests that install the operator",
		Example: "  " + names.Binary + " manifests --image registry.example.com/mountpoint-operator:v1 | kubectl apply --server-side -f -",
		Args:    cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error { return options.Validate() },
		RunE: func(command *cobra.Command, _ []string) error {
			rendered, err := manifests.Render(options)
			if err != nil {
				return err
			}
			_, err = command.OutOrStdout().Write(rendered)
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&options.Image, "image", "", "the operator's image, which the operands run too (required)")
	flags.StringVarP(&options.Namespace, "namespace", "n", names.DefaultNamespace, "the namespace of the operator, the controller and the node plugin")
	flags.StringVar(&options.DriverName, "driver-name", "", "the spec.driverName that you will use, if not the default, so that the operator tolerates its start-up taint")
	return command
}
