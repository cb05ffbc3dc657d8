package cluster

import (
	"context"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/install/usage"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const forceHint = "To go on regardless, at the risk of losing unfinished uploads: kubectl annotate mountpointcluster cluster " +
	names.AnnotationForceTeardown + "=true"

// usageGuard creates nothing. As the last unit it is the first to be deleted, and so holds back the
// whole teardown while volumes are in use.
type usageGuard struct{}

func (usageGuard) getName() string { return "usageGuard" }

func (usageGuard) ensureCreated(context.Context, *pass) (outcome, error) {
	return done("A deletion will wait until no volume is in use."), nil
}

func (usageGuard) ensureDeleted(ctx context.Context, p *pass) (outcome, error) {
	if p.cluster.TearingDown() || p.forced() || p.foreignDriver {
		return deleted(), nil
	}
	found, err := usage.Find(ctx, p.live, p.cluster)
	if err != nil || found.None() {
		return deleted(), err
	}
	// Each look pages through the API server, so look less often as the wait grows.
	p.recheckIn(min(max(teardownPoll, p.now.Sub(p.cluster.DeletionTimestamp.Time)/30), 30*time.Second))
	return waiting("VolumesInUse", "The deletion waits. %s %s", found, forceHint), nil
}
