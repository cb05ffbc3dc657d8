package provisioner

import (
	"context"

	"golang.org/x/time/rate"
)

// The most list requests a second, and the most counts at once, for all volumes together.
// A volume's first count is urgent, and so is each count for enforceSize.
const (
	routineRate, routineCounts = 2, 8
	urgentRate, urgentCounts   = 50, 32
)

// requestsPerTurn is when a count makes way for those that wait. Otherwise a few huge volumes would
// keep all others from being counted, and so from being held to their sizes.
const requestsPerTurn = 10

// countLane shares a rate of requests among counts.
type countLane struct {
	limiter *rate.Limiter
	slots   chan struct{}
}

func newCountLane(perSecond, atOnce int) *countLane {
	return &countLane{limiter: rate.NewLimiter(rate.Limit(perSecond), perSecond), slots: make(chan struct{}, atOnce)}
}

// run calls list in its turn, unless the context ends first. That must call pace once for each request.
func (l *countLane) run(ctx context.Context, list func(pace func(context.Context) error)) (requests int64) {
	select {
	case l.slots <- struct{}{}:
	case <-ctx.Done():
		return 0
	}
	defer func() { <-l.slots }()
	list(func(ctx context.Context) error {
		if requests++; requests%requestsPerTurn == 0 {
			// A channel serves its senders in the order in which they came.
			<-l.slots
			l.slots <- struct{}{}
		}
		return l.limiter.Wait(ctx)
	})
	return requests
}
