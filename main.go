// Go listens with Multipath TCP by default. Linux 6.1 gives a connection accepted that way the kernel's own
// SELinux label, so a confined mounter could not read what its engine sends it.
//go:debug multipathtcp=0

// Command mountpoint-operator is every role of the operator and its driver, and their command line.
package main

import (
	"os"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/certgen"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/cli"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/command"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/controller"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/install"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/mounter"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/node"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/operator"
)

func main() {
	os.Exit(command.Execute(
		// Roles.
		operator.Command(),
		controller.Command(),
		certgen.Command(),
		node.Command(),
		mounter.Command(),
		install.PrepareCommand(),

		// Commands for people.
		cli.StatusCommand(),
		cli.ExplainCommand(),
		cli.LogsCommand(),
		cli.GatherCommand(),
		cli.CheckStoreCommand(),
		cli.VersionCommand(),
		install.ManifestsCommand(),
		install.UninstallCommand(),
	))
}
