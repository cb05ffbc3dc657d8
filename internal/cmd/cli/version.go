package cli

import (
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/term"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/version"
)

type versionReport struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (r versionReport) Print(page *term.Page) {
	details := strings.TrimPrefix(strings.Join([]string{r.Commit, r.Go, r.Platform}, ", "), ", ")
	page.Line(term.Plain, names.Binary+" "+r.Version+" ("+details+")")
}

// VersionCommand returns the command `version`.
func VersionCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "version", Short: "Print this program's version", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions}
	output := addFormat(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		return output.write(cmd.OutOrStdout(), versionReport{
			Version: version.Version, Commit: version.Commit(), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH,
		})
	}
	return cmd
}
