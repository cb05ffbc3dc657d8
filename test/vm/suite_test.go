// Package vm tests the driver on a node that is an emulated machine, with SELinux, audit, cgroup v2
// and systemd. It needs root: run `make test-vm`.
package vm

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

// Emulation is slow. This comes before the framework's own set-up, which waits for the guest too.
var _ = BeforeEach(func() {
	SetDefaultEventuallyTimeout(8 * time.Minute)
	SetDefaultEventuallyPollingInterval(time.Second)
}, OncePerOrdered)

var f = framework.New(framework.ClusterOptions{Guest: true})

func TestMain(m *testing.M) { framework.Main(m, "vm") }

func TestVM(t *testing.T) { framework.Run(t, "vm") }
