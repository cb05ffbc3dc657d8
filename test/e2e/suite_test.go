// Package e2e tests the operator on the local cluster. It needs root: run `make test-e2e`.
package e2e

import (
	"testing"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

var f = framework.New(framework.ClusterOptions{SyncFrequency: 10 * time.Second, MaxRestartDelay: 10 * time.Second})

func TestMain(m *testing.M) { framework.Main(m, "e2e") }

func TestE2E(t *testing.T) { framework.Run(t, "e2e") }
