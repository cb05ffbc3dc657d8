package install

import (
	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"

	"github.com/mountpoint-operator/mountpoint-operator/internal/install/helmhook"
)

// PrepareCommand returns the command "prepare".
func PrepareCommand() *cobra.Command {
	var crds, namespace string
	command := &cobra.Command{Use: "prepare --crds DIR", Short: "Update the CRDs and label the namespace, as Helm's hook", Args: cobra.NoArgs, Hidden: true}
	command.Flags().StringVar(&crds, "crds", "", "a folder with the CRDs to apply")
	command.Flags().StringVar(&namespace, "label-namespace", "", "a namespace to label as privileged, unless it has a Pod Security level")
	command.RunE = func(command *cobra.Command, _ []string) error {
		restConfig, err := config.GetConfig()
		if err != nil {
			return err
		}
		c, err := client.New(restConfig, client.Options{})
		if err != nil {
			return err
		}
		if err := helmhook.ApplyCRDs(command.Context(), c, crds, command.OutOrStdout()); err != nil || namespace == "" {
			return err
		}
		return helmhook.LabelNamespace(command.Context(), c, namespace, command.OutOrStdout())
	}
	return command
}
