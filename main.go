// Command mountpoint-operator is every role of the operator and its driver, and their command line.
package main

import (
	"os"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cli"
	"github.com/mountpoint-operator/mountpoint-operator/internal/command"
	"github.com/mountpoint-operator/mountpoint-operator/internal/manifests"
	"github.com/mountpoint-operator/mountpoint-operator/internal/prepare"
	"github.com/mountpoint-operator/mountpoint-operator/internal/role/certgen"
	"github.com/mountpoint-operator/mountpoint-operator/internal/role/controller"
	"github.com/mountpoint-operator/mountpoint-operator/internal/role/mounter"
	"github.com/mountpoint-operator/mountpoint-operator/internal/role/node"
	"github.com/mountpoint-operator/mountpoint-operator/internal/role/operator"
	"github.com/mountpoint-operator/mountpoint-operator/internal/uninstall"
)

func main() {
	os.Exit(command.Execute(
		// Roles.
		operator.Command(),
		controller.Command(),
		certgen.Command(),
		node.Command(),
		mounter.Command(),
		prepare.Command(),

		// Commands for people.
		cli.StatusCommand(),
		cli.ExplainCommand(),
		cli.LogsCommand(),
		cli.GatherCommand(),
		cli.VersionCommand(),
		manifests.Command(),
		uninstall.Command(),
	))
}
