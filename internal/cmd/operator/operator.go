// Package operator sets up the role that reconciles the MountpointCluster.
package operator

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	runtimemetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/controllers/cluster"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/telemetry/logging"
	"github.com/mountpoint-operator/mountpoint-operator/internal/telemetry/metrics"
	"github.com/mountpoint-operator/mountpoint-operator/internal/version"
)

type options struct {
	namespace, image              string
	healthAddress, metricsAddress string
}

// Command returns the role "operator".
func Command() *cobra.Command {
	var o options
	command := &cobra.Command{Use: "operator", Short: "Run the operator, which installs the driver that a MountpointCluster describes", Args: cobra.NoArgs}
	flags := command.Flags()
	level := logging.AddFlag(flags)
	flags.StringVar(&o.namespace, "namespace", os.Getenv(envPodNamespace), "the operator's namespace, in which the operands run (default $"+envPodNamespace+")")
	flags.StringVar(&o.image, "image", os.Getenv(envImage), "the operands' image (default $"+envImage+", or else the operator's own)")
	flags.StringVar(&o.healthAddress, "health-address", fmt.Sprintf(":%d", names.HealthPort), "where /healthz and /readyz are served")
	flags.StringVar(&o.metricsAddress, "metrics-address", fmt.Sprintf(":%d", names.MetricsPort), `where metrics are served; "0" turns them off`)
	command.RunE = func(command *cobra.Command, _ []string) error {
		ctx, stop := signal.NotifyContext(log.IntoContext(command.Context(), level.Setup()), os.Interrupt, syscall.SIGTERM)
		defer stop()
		return o.run(ctx)
	}
	return command
}

func (o options) run(ctx context.Context) error {
	if o.namespace == "" {
		return fmt.Errorf("the operator's namespace is not known; set --namespace or $%s", envPodNamespace)
	}
	restConfig, err := config.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := o.newManager(restConfig)
	if err != nil {
		return fmt.Errorf("setting up the operator: %w", err)
	}
	installation, err := o.discover(ctx, mgr.GetAPIReader(), mgr.GetRESTMapper())
	if err != nil {
		return err
	}
	installation.TokensInSecrets = cluster.OffersTokensInSecrets(ctx, mgr.GetClient())
	reconciler := &cluster.Reconciler{
		Config: installation, Client: mgr.GetClient(), Live: mgr.GetAPIReader(), Events: mgr.GetEventRecorder(names.Operator), Clock: clock.RealClock{},
	}
	if err := errors.Join(
		reconciler.RegisterMetrics(runtimemetrics.Registry),
		reconciler.SetupWithManager(mgr),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("ping", healthz.Ping),
	); err != nil {
		return err
	}
	log.FromContext(ctx).Info("Starting", "version", version.Version, "image", installation.Image, "openshift", installation.OpenShift)
	return mgr.Start(ctx)
}

func (o options) newManager(restConfig *rest.Config) (manager.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	cacheOptions, err := cluster.CacheOptions(o.namespace)
	if err != nil {
		return nil, err
	}
	lock, err := o.leaderLock(restConfig)
	if err != nil {
		return nil, err
	}
	return manager.New(restConfig, manager.Options{
		Scheme:                              scheme,
		Cache:                               cacheOptions,
		Metrics:                             metrics.ServerOptions(o.metricsAddress),
		HealthProbeBindAddress:              o.healthAddress,
		LeaderElection:                      true,
		LeaderElectionID:                    names.Operator,
		LeaderElectionNamespace:             o.namespace,
		LeaderElectionResourceLockInterface: lock,
		LeaderElectionReleaseOnCancel:       true,
	})
}

// leaderLock holds the lease in the pod's name, so that a restarted container leads again at once.
// Outside a pod it returns nil, which leaves the choice to the manager.
func (o options) leaderLock(restConfig *rest.Config) (resourcelock.Interface, error) {
	pod := os.Getenv(envPodName)
	if pod == "" {
		return nil, nil
	}
	restConfig = rest.CopyConfig(restConfig)
	// Less than the deadline for a renewal, so that one lost request does not cost the lease.
	restConfig.Timeout = 5 * time.Second
	leases, err := coordinationv1.NewForConfig(restConfig)
	return &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: o.namespace, Name: names.Operator},
		Labels:     names.ComponentOperator.Labels(),
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: pod},
	}, err
}
