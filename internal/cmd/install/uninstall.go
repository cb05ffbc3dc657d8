package install

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/kubeflags"
	"github.com/mountpoint-operator/mountpoint-operator/internal/install/uninstall"
)

// UninstallCommand returns the command "uninstall".
func UninstallCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove the driver, unless volumes are in use",
		Long: "Delete the MountpointCluster and wait until the operator has removed all that it made.\n" +
			"While a volume is in use, fail without deleting anything. Buckets, PersistentVolumes and claims stay,\n" +
			"and so does the operator: remove it afterwards in the way that it was installed.",
		Args: cobra.NoArgs,
	}
	var options uninstall.Options
	command.Flags().BoolVar(&options.Force, "force", false, "go on although volumes are in use; their pods lose them, and unfinished uploads may be lost")
	command.Flags().DurationVar(&options.Timeout, "timeout", 4*time.Minute, "how long to wait for the driver to be gone")
	kube := kubeflags.Add(command.Flags())
	command.PreRunE = func(*cobra.Command, []string) error {
		if options.Timeout <= 0 {
			return fmt.Errorf("--timeout must be more than zero, not %s", options.Timeout)
		}
		return nil
	}
	command.RunE = func(command *cobra.Command, _ []string) error {
		restConfig, err := kube.Config()
		if err != nil {
			return err
		}
		scheme := runtime.NewScheme()
		if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
			return err
		}
		c, err := client.New(restConfig, client.Options{Scheme: scheme})
		if err != nil {
			return err
		}
		return uninstall.Run(command.Context(), c, options, command.OutOrStdout())
	}
	return command
}
