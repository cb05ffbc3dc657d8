// Package ledger plans a chaos run and judges what it wrote. It needs no cluster.
package ledger

import (
	"math/rand/v2"
	"slices"
	"time"
)

// Action is something that a chaos run does.
type Action string

// The actions.
const (
	ReplaceWorkload Action = "replace a workload"
	ReplaceClaim    Action = "replace a short-lived claim"
	KillEngine      Action = "kill the engine"
	FreezeEngine    Action = "freeze the engine"
	KillMounter     Action = "kill the mounter"
	EvictMountPod   Action = "evict the mount pod"
	DeleteMountPod  Action = "delete the mount pod by force"
	KillPlugin      Action = "kill the node plugin"
	KillController  Action = "kill a controller"
	KillOperator    Action = "kill the operator"
	KillKubelet     Action = "kill the kubelet"
	KillAPIServer   Action = "kill the API server"
	Drain           Action = "drain the node"
	Upgrade         Action = "upgrade"
)

// Outage is a way in which the store fails.
type Outage string

// The outages. While only uploads fail, engines start and rclone takes more files.
const (
	NoOutage      Outage = ""
	CutS3         Outage = "cut off S3"
	RefuseUploads Outage = "refuse uploads"
)

// fixedPairs come in every round, as each tempts the driver to give up a mount pod with unsent files.
var fixedPairs = [][2]Action{
	{KillMounter, KillMounter}, {EvictMountPod, KillEngine}, {FreezeEngine, EvictMountPod}, {EvictMountPod, KillMounter},
}

// deck has the other actions of a round, which are paired by chance.
var deck = []Action{
	ReplaceWorkload, ReplaceWorkload, ReplaceWorkload, ReplaceWorkload, ReplaceClaim, ReplaceClaim,
	KillEngine, KillEngine, FreezeEngine, KillMounter, EvictMountPod, DeleteMountPod,
	KillPlugin, KillController, KillOperator, KillKubelet, KillAPIServer, Drain, Upgrade, KillPlugin,
}

// Step is two actions on one mount, the second before the driver has got over the first.
type Step struct {
	Actions [2]Action
	// Outage begins before the first action, and ends after the second.
	Outage Outage
	// Pause comes before the step, and Gap between its actions.
	Pause, Gap time.Duration
	// Seed decides the step's choices, such as its mount.
	Seed uint64
}

// Schedule returns an endless series of steps that depends on the seed alone. It deals the
// actions like a deck of cards, so that every round has them all.
func Schedule(seed uint64) func() Step {
	random := rand.New(rand.NewPCG(seed, 0))
	var round []Step
	return func() Step {
		if len(round) == 0 {
			round = deal(random)
		}
		step := round[0]
		round = round[1:]
		return step
	}
}

func deal(random *rand.Rand) []Step {
	var round []Step
	add := func(actions [2]Action, outageChance float64) {
		step := Step{
			Actions: actions, Seed: random.Uint64(),
			Pause: time.Duration(random.Int64N(int64(6 * time.Second))), Gap: time.Duration(random.Int64N(int64(3 * time.Second))),
		}
		if random.Float64() < outageChance {
			step.Outage = []Outage{CutS3, RefuseUploads}[random.IntN(2)]
		}
		round = append(round, step)
	}
	for _, pair := range fixedPairs {
		add(pair, 0.75)
	}
	for pair := range slices.Chunk(random.Perm(len(deck)), 2) {
		add([2]Action{deck[pair[0]], deck[pair[1]]}, 0.25)
	}
	random.Shuffle(len(round), func(i, j int) { round[i], round[j] = round[j], round[i] })
	return round
}
