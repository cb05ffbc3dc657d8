package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/gather"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/term"
)

// GatherCommand returns the command `gather`.
func GatherCommand() *cobra.Command {
	var (
		file, node string
		lines      uint32
	)
	cmd := &cobra.Command{
		Use:   "gather",
		Short: "Write a support archive with no secret in it",
		Long: `Write a tar.gz of the driver's objects, events and logs. It reads no Secret, keeps only an outline
of users' pods, and removes what looks like a key, token or password. It does name buckets,
files, nodes and namespaces.`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	cmd.Flags().StringVarP(&file, "file", "f", "", "Where to write the archive (default mountpoint-TIME.tar.gz)")
	cmd.Flags().StringVar(&node, "node", "", "Leave out the logs of other nodes' plugins and mount pods")
	cmd.Flags().Uint32Var(&lines, "tail", 5000, "Lines to keep of each log; 0 leaves logs out")
	flags := onCluster(cmd, func(in invocation) error {
		now := time.Now().UTC()
		root := "mountpoint-" + now.Format("20060102-150405")
		return writeArchive(in, cmp.Or(file, root+".tar.gz"), gather.Options{Root: root, Now: now, LogLines: int64(lines), Node: node})
	})
	completeFlag(cmd, "node", completeNames(flags, "Node"))
	return cmd
}

func writeArchive(in invocation, path string, options gather.Options) error {
	ctx, stop := signal.NotifyContext(in.cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists; remove it, or name another file with --file", path)
	}
	if err != nil {
		return err
	}
	result, err := gather.Write(ctx, in.view, file, options)
	if err = cmp.Or(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	for _, omission := range result.Omissions {
		in.cmd.PrintErrln("left out:", term.Printable(omission))
	}
	_, err = fmt.Fprintf(in.cmd.OutOrStdout(), "Wrote %d files to %s\n", result.Files, path)
	return err
}
