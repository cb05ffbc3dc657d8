package cli

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/explain"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
)

type logsOptions struct {
	log    corev1.PodLogOptions
	volume string
	tail   int64
	since  time.Duration
}

// LogsCommand returns the command `logs`.
func LogsCommand() *cobra.Command {
	options := logsOptions{log: corev1.PodLogOptions{Container: mountpod.ContainerName}}
	cmd := &cobra.Command{
		Use:   "logs pod/NAME",
		Short: "Print the log of the engine that serves a pod's S3 volume",
		Long: `Print the log of the engine that serves a pod's S3 volume. Pods that share a mount share its log,
so this needs the right to read logs in the mount pods' namespace.`,
		Example: "  kubectl mountpoint logs pod/web-0 -n shop --tail 50\n  kubectl mountpoint logs pod/web-0 --volume models -f",
		Args: func(_ *cobra.Command, args []string) error {
			if kind, _, err := parseTarget(args); err != nil || kind != kindPod {
				return errors.New("name one pod, as pod/NAME; give its namespace with -n")
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&options.volume, "volume", "", "The volume's name in the pod, if the pod has several S3 volumes")
	cmd.Flags().BoolVarP(&options.log.Follow, "follow", "f", false, "Keep printing new lines")
	cmd.Flags().BoolVarP(&options.log.Previous, "previous", "p", false, "Print the log from before the mount pod's last restart")
	cmd.Flags().BoolVar(&options.log.Timestamps, "timestamps", false, "Start each line with its time")
	cmd.Flags().Int64Var(&options.tail, "tail", -1, "Print only this many of the last lines; -1 prints all")
	cmd.Flags().DurationVar(&options.since, "since", 0, "Print only lines newer than this, such as 5m")
	cmd.ValidArgsFunction = completeTarget(onCluster(cmd, options.run), kindPod)
	return cmd
}

func (o *logsOptions) run(in invocation) error {
	evidence, err := in.collect()
	if err != nil {
		return err
	}
	pod, err := mountPodOf(evidence, o.volume)
	if err == nil {
		if o.tail >= 0 {
			o.log.TailLines = &o.tail
		}
		if o.since > 0 {
			o.log.SinceSeconds = new(int64(math.Ceil(o.since.Seconds())))
		}
		err = in.view.CopyLog(in.cmd.Context(), in.cmd.OutOrStdout(), pod.Namespace, pod.Name, &o.log)
	}
	if apierrors.IsForbidden(err) {
		return fmt.Errorf(`%w; an engine's log is for admins, but "explain %s" shows what the engine refused`, err, evidence.Object)
	}
	return err
}

// mountPodOf returns the mount pod behind the named volume, or for "" behind the only S3 volume.
func mountPodOf(evidence *explain.Evidence, name string) (*corev1.Pod, error) {
	if err := evidence.Cluster.Err; err != nil {
		return nil, err
	}
	var all []string
	var chosen *explain.Use
	for _, use := range evidence.S3Uses() {
		all = append(all, use.Volume.Name)
		if name == "" || use.Volume.Name == name {
			chosen = use
		}
	}
	switch {
	case len(all) == 0:
		return nil, fmt.Errorf("%s has no S3 volume", evidence.Object)
	case chosen == nil || name == "" && len(all) > 1:
		return nil, fmt.Errorf("the S3 volumes of %s are %s; choose one with --volume", evidence.Object, strings.Join(all, ", "))
	case chosen.Mount.Err != nil:
		return nil, chosen.Mount.Err
	case chosen.MountPod.Missing():
		return nil, fmt.Errorf(`volume %q has no mount pod, and so no log; "explain %s" says why`, chosen.Volume.Name, evidence.Object)
	default:
		return chosen.MountPod.Value, chosen.MountPod.Err
	}
}
