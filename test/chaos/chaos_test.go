// Package chaos runs a seeded schedule of faults under writing workloads. It needs root: run `make chaos`.
package chaos

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/test/chaos/ledger"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

const maxRestartDelay = 10 * time.Second

var f = framework.New(framework.ClusterOptions{MaxRestartDelay: maxRestartDelay})

func TestMain(m *testing.M) { framework.Main(m, "chaos-"+seedText()) }

func TestChaos(t *testing.T) { framework.Run(t, "chaos with seed "+seedText()) }

func seedText() string { return cmp.Or(os.Getenv("SEED"), "1") }

var _ = It("keeps every acknowledged edit, serves every workload and leaks nothing", func() {
	seed, err := strconv.ParseUint(seedText(), 10, 64)
	Expect(err).NotTo(HaveOccurred(), "SEED must be a number")
	duration, err := time.ParseDuration(cmp.Or(os.Getenv("DURATION"), "5m"))
	Expect(err).NotTo(HaveOccurred(), "DURATION must be a time such as 30m")

	f.DiscardCluster()
	r := startRun(rand.New(rand.NewPCG(seed, 1)))
	next := ledger.Schedule(seed)
	for start := time.Now(); time.Since(start) < duration; {
		r.take(next())
		r.topUp()
		r.noteLosses()
	}
	AddReportEntry("actions", fmt.Sprint(r.done))

	r.expectRecovery()
	r.expectPromisedEdits()
	r.expectNoLeaks()
})
