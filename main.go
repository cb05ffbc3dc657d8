// Command mountpoint-operator is every role of the operator and its driver, and their command line.
package main

import (
	"os"

	"github.com/mountpoint-operator/mountpoint-operator/internal/command"
)

func main() {
	os.Exit(command.Execute(
	// Roles.

	// Commands for people.
	))
}
