// Package controller is the role that runs the mount-pod reconciler, node protection, the
// provisioner and the admission webhook.
package controller

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/controllers/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/controllers/nodeprotection"
	"github.com/mountpoint-operator/mountpoint-operator/controllers/provisioner"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/admission"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/volumehandles"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/telemetry/logging"
	"github.com/mountpoint-operator/mountpoint-operator/internal/telemetry/metrics"
)

// A leader that is stopped gives up its lease, and a standby takes it within a retry period or two.
const (
	leaseDuration = 15 * time.Second
	renewDeadline = 10 * time.Second
	retryPeriod   = time.Second
)

// Options are the role's flags.
type Options struct {
	Namespace      string
	MounterImage   string
	OpenShift      bool
	HealthAddress  string
	MetricsAddress string
	WebhookPort    int
}

// Command returns the subcommand.
func Command() *cobra.Command {
	var options Options
	command := &cobra.Command{
		Use:   "controller",
		Short: "Run the controller (started by the operator)",
		Args:  cobra.NoArgs,
	}
	flags := command.Flags()
	flags.StringVar(&options.Namespace, "namespace", names.DefaultNamespace, "the operator's namespace")
	flags.StringVar(&options.MounterImage, "mounter-image", "", "the image of mount pods, unless spec.mountPods.image is set")
	flags.BoolVar(&options.OpenShift, "openshift", false, "leave the user and group of mount pods to OpenShift")
	flags.StringVar(&options.HealthAddress, "health-address", fmt.Sprintf(":%d", names.HealthPort), "where /healthz and /readyz are served")
	flags.StringVar(&options.MetricsAddress, "metrics-address", fmt.Sprintf(":%d", names.MetricsPort), `where metrics are served; "0" is off`)
	flags.IntVar(&options.WebhookPort, "webhook-port", names.WebhookPort, "where the admission webhook is served; 0 is off")
	level := logging.AddFlag(flags)
	command.RunE = func(command *cobra.Command, _ []string) error {
		level.Setup()
		ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
		defer stop()
		return run(ctx, options)
	}
	return command
}

func run(ctx context.Context, options Options) error {
	if options.MounterImage == "" {
		return errors.New("--mounter-image is required: give the operator's image")
	}
	restConfig, err := config.GetConfig()
	if err != nil {
		return fmt.Errorf("finding the API server: %w", err)
	}
	managerOptions, err := ManagerOptions(options)
	if err != nil {
		return err
	}
	if err := electLeader(&managerOptions, restConfig, options.Namespace); err != nil {
		return err
	}
	mgr, err := manager.New(restConfig, managerOptions)
	if err != nil {
		return fmt.Errorf("creating the manager: %w", err)
	}
	if err := setup(ctx, mgr, options); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// setup adds each part of the role to the manager.
func setup(ctx context.Context, mgr manager.Manager, options Options) error {
	return errors.Join(
		addProbes(ctx, mgr),
		volumehandles.Index(ctx, mgr.GetFieldIndexer()),
		mountpod.Setup(ctx, mgr, mountpod.Options{MounterImage: options.MounterImage, OpenShift: options.OpenShift}),
		nodeprotection.Setup(mgr, options.Namespace),
		admission.Setup(mgr, admission.Options{Namespace: options.Namespace, Port: options.WebhookPort}),
		provisioner.Setup(ctx, mgr, provisioner.Options{Namespace: options.Namespace}),
	)
}

// ManagerOptions returns the role's scheme, cache and servers, without leader election.
func ManagerOptions(options Options) (manager.Options, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme), snapshotv1.AddToScheme(scheme)); err != nil {
		return manager.Options{}, fmt.Errorf("building the scheme: %w", err)
	}
	return manager.Options{
		Scheme: scheme,
		Cache:  cacheOptions(options.Namespace),
		// These are read by name, in namespaces that the controller may not list.
		Client:                 client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}, &corev1.ConfigMap{}}}},
		Metrics:                metrics.ServerOptions(options.MetricsAddress),
		HealthProbeBindAddress: options.HealthAddress,
	}, nil
}

func electLeader(options *manager.Options, restConfig *rest.Config, namespace string) error {
	// The pod's name is the identity, so a leader that crashes resumes without waiting for its own lease to end.
	pod, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("reading the pod's name: %w", err)
	}
	lock, err := resourcelock.NewFromKubeconfig(resourcelock.LeasesResourceLock, namespace, names.Controller,
		resourcelock.ResourceLockConfig{Identity: pod}, restConfig, renewDeadline)
	if err != nil {
		return fmt.Errorf("setting up leader election: %w", err)
	}
	options.LeaderElection, options.LeaderElectionReleaseOnCancel = true, true
	options.LeaderElectionID, options.LeaderElectionResourceLockInterface = names.Controller, lock
	options.LeaseDuration, options.RenewDeadline, options.RetryPeriod = new(leaseDuration), new(renewDeadline), new(retryPeriod)
	return nil
}

// addProbes makes a replica ready once its cache is full, so a rollout always leaves one that can lead at once.
func addProbes(ctx context.Context, mgr manager.Manager) error {
	return errors.Join(
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("cache", func(*http.Request) error {
			ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
			defer cancel()
			if !mgr.GetCache().WaitForCacheSync(ctx) {
				return errors.New("the cache is still filling")
			}
			return nil
		}),
	)
}
