// Package node is the "node" subcommand, which runs the CSI node plugin.
package node

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"sigs.k8s.io/controller-runtime/pkg/client/config"
	crmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/shutdown"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/telemetry/logging"
	"github.com/mountpoint-operator/mountpoint-operator/internal/telemetry/metrics"
)

type options struct {
	node.Config
	healthAddress, metricsAddress string
}

// Command returns the subcommand.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{Use: "node", Short: "Run the CSI node plugin", Args: cobra.NoArgs}
	flags := cmd.Flags()
	flags.StringVar(&o.DriverName, "driver-name", "s3.csi.aws.com", "the CSI driver's name")
	flags.StringVar(&o.NodeName, "node-name", "", "this node's name")
	flags.StringVar(&o.KubeletDir, "kubelet-dir", "/var/lib/kubelet", "the kubelet's root directory, mounted at the same path")
	flags.StringVar(&o.MountNamespace, "mount-namespace", "mountpoint-mounts", "the mount pods' namespace")
	flags.StringVar(&o.healthAddress, "health-address", fmt.Sprintf(":%d", names.HealthPort), "where /healthz and /readyz are served")
	flags.StringVar(&o.metricsAddress, "metrics-address", fmt.Sprintf(":%d", names.MetricsPort), `where metrics are served; "0" turns them off`)
	level := logging.AddFlag(flags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if o.NodeName == "" {
			return errors.New("--node-name is required")
		}
		o.KubeletDir = filepath.Clean(o.KubeletDir)
		ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt)
		defer stop()
		return run(ctx, o, level.Setup())
	}
	return cmd
}

func run(ctx context.Context, o options, log logr.Logger) error {
	restConfig, err := config.GetConfig()
	if err != nil {
		return err
	}
	api, err := node.NewAPI(restConfig, o.NodeName)
	if err != nil {
		return err
	}
	events, err := startEvents(ctx, restConfig, o.NodeName)
	if err != nil {
		return err
	}
	kernel := handover.ProbeKernel()
	kernel.CanMoveBeneath = kernel.CanMoveBeneath && os.Getenv(names.EnvStackMounts) != "true"
	host, err := handover.NewHost(names.HostProc, filepath.Join(o.KubeletDir, "pods"), kernel)
	if err != nil {
		return err
	}
	ctx, end := context.WithCancel(ctx)
	defer end()
	plugin := node.New(o.Config, api, events, host, log)
	shutdown.Watch(end, func() {
		plugin.EndPreloads()
		outlastWorkloads(host, log)
		end()
	})
	log.Info("Starting the node plugin", "driver", o.DriverName, "canRepair", kernel.CanReplace, "canMountBeneath", kernel.CanMoveBeneath)
	crmetrics.Registry.MustRegister(plugin.Collectors()...)

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return plugin.Run(ctx) })
	group.Go(func() error { return serveHealth(ctx, o.healthAddress, plugin) })
	group.Go(func() error { return serveMetrics(ctx, o.metricsAddress, restConfig) })
	return group.Wait()
}

func startEvents(ctx context.Context, restConfig *rest.Config, nodeName string) (record.EventRecorder, error) {
	core, err := typedcorev1.NewForConfig(restConfig)
	if err != nil {
		return nil, err
	}
	broadcaster := record.NewBroadcaster(record.WithContext(ctx), record.WithCorrelatorOptions(record.CorrelatorOptions{
		// The budget is for each reason, so that a pod's refused writes cannot crowd out its lost uploads.
		SpamKeyFunc: func(e *corev1.Event) string { return string(e.InvolvedObject.UID) + e.Reason },
		BurstSize:   25, QPS: 1. / 5,
	}))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: core.Events("")})
	return broadcaster.NewRecorder(runtime.NewScheme(), corev1.EventSource{Component: names.Node, Host: nodeName}), nil
}

func serveHealth(ctx context.Context, address string, plugin *node.Plugin) error {
	mux := http.NewServeMux()
	for path, check := range map[string]func(context.Context) error{"/healthz": plugin.Healthy, "/readyz": plugin.Ready} {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			if err := check(r.Context()); err != nil {
				http.Error(w, err.Error(), http.StatusServiceUnavailable)
			}
		})
	}
	server := &http.Server{Addr: address, Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serving health checks: %w", err)
	}
	return nil
}

func serveMetrics(ctx context.Context, address string, restConfig *rest.Config) error {
	httpClient, err := rest.HTTPClientFor(restConfig)
	if err != nil {
		return err
	}
	server, err := metricsserver.NewServer(metrics.ServerOptions(address), restConfig, httpClient)
	if err != nil || server == nil {
		return err
	}
	return server.Start(ctx)
}
