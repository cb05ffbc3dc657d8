// Package certgen is the controller's init container, which makes the webhook's serving certificate.
package certgen

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/certs"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/telemetry/logging"
)

// patience is the longest that a certificate may delay the controller.
const patience = 10 * time.Second

// Command returns the role "certgen".
func Command() *cobra.Command {
	command := &cobra.Command{Use: "certgen", Short: "Make the webhook's certificate unless a valid one is there (started by the operator)", Args: cobra.NoArgs}
	namespace := command.Flags().String("namespace", names.DefaultNamespace, "the operator's namespace")
	level := logging.AddFlag(command.Flags())
	command.Run = func(command *cobra.Command, _ []string) {
		logger := level.Setup()
		ctx, cancel := context.WithTimeout(log.IntoContext(command.Context(), logger), patience)
		defer cancel()
		// Never a failure: that would keep the controller from starting, and so stop every new mount.
		if err := run(ctx, *namespace); err != nil {
			logger.Error(err, "No certificate was made; the operator will try, and reports in the MountpointCluster's conditions")
		}
	}
	return command
}

func run(ctx context.Context, namespace string) error {
	restConfig, err := config.GetConfig()
	if err != nil {
		return err
	}
	restConfig.Timeout = patience
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return err
	}
	c, err := client.New(restConfig, client.Options{Scheme: scheme})
	if err != nil {
		return err
	}
	return Ensure(ctx, c, namespace)
}

// Ensure makes or renews the self-signed certificate, unless the user's own is good.
func Ensure(ctx context.Context, c client.Client, namespace string) error {
	cluster := &v1alpha1.MountpointCluster{}
	if err := c.Get(ctx, client.ObjectKey{Name: v1alpha1.ClusterName}, cluster); err != nil {
		return fmt.Errorf("reading the MountpointCluster: %w", err)
	}
	if cluster.TearingDown() {
		return nil
	}
	secrets := certs.Secrets{Reader: c, Writer: c, Namespace: namespace}
	if name := cluster.Spec.Certificates.SecretName; name != "" {
		secret, err := secrets.Get(ctx, name)
		if err == nil {
			// Who signed it is the operator's question, as the CA may come from elsewhere.
			_, err = certs.Load(secret.Data, certs.DNSName(namespace), time.Now())
		}
		if err == nil {
			log.FromContext(ctx).Info("Using the given certificate", "secret", name)
			return nil
		}
		log.FromContext(ctx).Info("The given certificate cannot be used", "secret", name, "reason", err.Error())
	}
	// The operator makes the empty Secret a moment after the controller's Deployment.
	return retry.OnError(wait.Backoff{Steps: 15, Duration: 200 * time.Millisecond}, apierrors.IsNotFound, func() error {
		_, _, err := secrets.RenewOwn(ctx, time.Now())
		return err
	})
}
