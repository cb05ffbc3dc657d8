package cli

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/checkstore"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/command"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/kubeflags"
)

// storeCheck is the command line of `check-store`.
type storeCheck struct {
	checkstore.Flags
	file, caFile string
	pathStyle    bool
	timeout      time.Duration
	kube         *kubeflags.Flags
	output       *format
}

// CheckStoreCommand returns the command `check-store`.
func CheckStoreCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check-store (--bucket NAME [--endpoint URL] | -f FILE [CLASS] | storageclass/NAME)",
		Short: "Try on a store what the driver relies on, and print a StorageClass for it",
		Long: `Try on a store what the driver relies on, and print a StorageClass for it.

The bucket must exist. The command writes only under a fresh prefix, and removes that, also when it is interrupted.
It uses the keys in the class's Secret if it has that, and else AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.

Exits 0 when the store can be used, 1 when it finds a problem, and 2 when it cannot tell.`,
		Example: `  mountpoint-operator check-store --endpoint https://s3.example.com --bucket volumes
  mountpoint-operator check-store -f class.yaml
  mountpoint-operator check-store storageclass/s3`,
		Args: cobra.MaximumNArgs(2),
	}
	c := &storeCheck{output: addFormat(cmd)}
	flags := cmd.Flags()
	flags.StringVar(&c.Bucket, "bucket", "", "A bucket that exists, as NAME or s3://NAME/PREFIX/")
	flags.StringVar(&c.Prefix, "prefix", "", "The directory in the bucket under which to write, for keys that may not write everywhere")
	flags.StringVar(&c.Endpoint, "endpoint", "", "The store's URL (default: the class's; without a class $AWS_ENDPOINT_URL, or else Amazon S3)")
	flags.StringVar(&c.Region, "region", "", "The bucket's region (default: the class's, or else found out)")
	flags.BoolVar(&c.pathStyle, "force-path-style", false, "Put the bucket in the URL's path, or with =false in its host name (default: as the class says, or else found out)")
	flags.StringVar(&c.Engine, "engine", "", "The engine for which to judge the store (default: the class's, or else mountpoint)")
	flags.StringVar(&c.RoleARN, "role-arn", "", "A role to assume, as with the attribute roleArn")
	flags.StringVar(&c.STSEndpoint, "sts-endpoint", "", "The URL of the store's STS, if it is not the store's own")
	flags.StringVar(&c.caFile, "ca-file", "", "A file of PEM certificates to trust for the store, as well as the system's")
	flags.StringVarP(&c.file, "filename", "f", "", "A file with a StorageClass, and perhaps its Secrets and a MountpointCluster; - is standard input")
	flags.DurationVar(&c.timeout, "timeout", checkstore.DefaultTimeout, "The time for the checks, without the clean-up")
	c.kube = kubeflags.Add(flags)
	completeKubeFlags(cmd, c.kube)
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.RunE = c.run
	return cmd
}

func (c *storeCheck) run(cmd *cobra.Command, args []string) error {
	target, err := c.target(cmd, args)
	if err != nil {
		return &command.ExitError{Code: exitUnknown, Err: err}
	}
	// Later signals are caught too, so that none cuts the clean-up short. SIGPIPE comes when Ctrl-C has ended the rest of a pipeline.
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	unwatch := context.AfterFunc(ctx, func() { cmd.PrintErrln("Stopping, and removing what was written.") })
	report := checkstore.Run(ctx, target, c.timeout)
	unwatch()
	if err := c.output.write(cmd.OutOrStdout(), report); err != nil {
		return &command.ExitError{Code: exitUnknown, Err: err}
	}
	switch report.Verdict {
	case checkstore.Usable:
		return nil
	case checkstore.Problem:
		return &command.ExitError{Code: exitProblem}
	}
	return &command.ExitError{Code: exitUnknown}
}

func (c *storeCheck) target(cmd *cobra.Command, args []string) (*checkstore.Target, error) {
	if c.timeout <= 0 {
		return nil, errors.New("--timeout must be more than 0; give a time such as 2m")
	}
	name, err := parseClass(args)
	if err != nil {
		return nil, err
	}
	if cmd.Flags().Changed("force-path-style") {
		c.PathStyle = &c.pathStyle
	}
	if c.caFile != "" {
		certificates, err := os.ReadFile(c.caFile)
		if err != nil {
			return nil, fmt.Errorf("reading --ca-file: %w", err)
		}
		if !x509.NewCertPool().AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("%s holds no PEM certificate; give --ca-file one that has a line -----BEGIN CERTIFICATE-----", c.caFile)
		}
		c.CA = string(certificates)
	}
	c.Namespace = c.kube.ExplicitNamespace()
	ctx, cancel := context.WithTimeout(cmd.Context(), max(c.timeout, checkstore.DefaultTimeout))
	defer cancel()
	source, err := c.source(ctx, cmd.InOrStdin(), name)
	if err != nil {
		return nil, err
	}
	return checkstore.NewTarget(ctx, source, c.Flags)
}

// source turns to a cluster only for a class that is named without a file.
func (c *storeCheck) source(ctx context.Context, in io.Reader, name string) (*checkstore.Source, error) {
	switch {
	case c.file == "" && name == "":
		return &checkstore.Source{}, nil
	case c.file == "":
		v, err := connect(c.kube)
		if err != nil {
			return nil, err
		}
		return checkstore.FromCluster(ctx, v, name)
	case c.file != "-":
		file, err := os.Open(c.file)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }()
		in = file
	}
	source, err := checkstore.FromFile(in, name)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", c.file, err)
	}
	return source, nil
}

// parseClass reads storageclass/NAME, storageclass NAME or NAME, with kubectl's spellings of the kind.
func parseClass(args []string) (string, error) {
	if len(args) == 0 {
		return "", nil
	}
	parts := strings.Split(strings.Join(args, "/"), "/")
	kind, name := strings.TrimSuffix(strings.ToLower(parts[0]), ".storage.k8s.io"), parts[len(parts)-1]
	if name == "" || len(parts) > 2 || len(parts) == 2 && !slices.Contains([]string{"sc", "storageclass", "storageclasses"}, kind) {
		return "", errors.New("name one class, as storageclass/NAME; give a file with -f, and a store with --endpoint and --bucket")
	}
	return name, nil
}
