// Package ledger plans a chaos run and judges what it wrote. It needs no cluster.
package ledger

import (
	"math/rand/v2"
	"time"
)

// Action is something that a chaos run does.
type Action string

// The actions.
const (
	ReplaceWorkload Action = "replace a workload"
	ReplaceClaim    Action = "replace a short-lived claim"
	KillEngine      Action = "kill an engine"
	KillMounter     Action = "kill a mounter"
	DeleteMountPod  Action = "delete a mount pod by force"
	KillPlugin      Action = "kill a node plugin"
	KillController  Action = "kill a controller"
	KillOperator    Action = "kill the operator"
	KillKubelet     Action = "kill a kubelet"
	KillAPIServer   Action = "kill the API server"
	CutS3           Action = "cut off S3"
	Drain           Action = "drain a node"
	Upgrade         Action = "upgrade"
)

// deck has each action as often as it comes in one round.
var deck = []Action{
	ReplaceWorkload, ReplaceWorkload, ReplaceWorkload, ReplaceWorkload, ReplaceWorkload, ReplaceWorkload,
	ReplaceClaim, ReplaceClaim, KillEngine, KillEngine, KillMounter, DeleteMountPod,
	KillPlugin, KillController, KillOperator, KillKubelet, KillAPIServer, CutS3, Drain, Upgrade,
}

// Step is one action of a schedule.
type Step struct {
	Action Action
	// Pause comes before the action.
	Pause time.Duration
	// Seed decides the action's choices, such as its victim.
	Seed uint64
}

// Schedule returns an endless series of steps that depends on the seed alone. It deals the
// actions like a deck of cards, so that every 20 steps have them all.
func Schedule(seed uint64) func() Step {
	random := rand.New(rand.NewPCG(seed, 0))
	var hand []int
	return func() Step {
		if len(hand) == 0 {
			hand = random.Perm(len(deck))
		}
		action := deck[hand[0]]
		hand = hand[1:]
		return Step{Action: action, Pause: time.Duration(random.Int64N(int64(6 * time.Second))), Seed: random.Uint64()}
	}
}
