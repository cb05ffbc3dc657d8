package provisioner

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// copyPace has the times and sizes of copies.
type copyPace struct {
	// turn is how long one copy keeps a worker before the others have a turn.
	turn time.Duration
	// watch is how soon a copy notices that it is no longer wanted.
	watch time.Duration
	// settle is how long a store is given to carry out requests whose sender has died or hung up.
	settle time.Duration
	// copier has the sizes and the number of requests, where they are not the default.
	copier store.Copier
}

var defaultPace = copyPace{turn: 30 * time.Second, watch: 2 * time.Second, settle: 30 * time.Second}

// stage is how far a copy has come. It decides what may be deleted.
type stage string

const (
	// stagePlanned holds the source, and has written no object.
	stagePlanned stage = "Planned"
	// stageCopying has objects that nobody has been given.
	stageCopying stage = "Copying"
	// stageOffered is whole, and may have been handed to its user. Its record never causes a deletion.
	stageOffered stage = "Offered"
	// stageDiscarding may have lost objects, so it can never become whole.
	stageDiscarding stage = "Discarding"
)

// copyState is the part of an intent record that makes a copy resumable.
type copyState struct {
	Stage stage `json:"stage"`
	// Record is the UID of the ConfigMap. One that is restored from a backup has another, and may be long out of date.
	Record types.UID `json:"record,omitempty"`
	// From is nil for a snapshot that is being deleted.
	From     *origin        `json:"from,omitempty"`
	Started  time.Time      `json:"started,omitzero"`
	Position store.Position `json:"position"`
	// Running is set during a turn. Found at the start of one, it means that a controller has died.
	Running bool `json:"running,omitempty"`
	// Settled is when the last request without an answer is taken to be over.
	Settled time.Time `json:"settled,omitzero"`
}

// at reports whether a record, which may be nil, is that of a copy in this stage.
func (i *intent) at(wanted stage) bool { return i != nil && i.copy != nil && i.copy.Stage == wanted }

// copyJob is a clone, a restore or a snapshot.
type copyJob struct {
	target *corev1.PersistentVolume
	// owner is the claim or the VolumeSnapshot, which gets the events, and kind is its kind.
	owner client.Object
	kind  string
	// origin asks the API server for the source.
	origin func(context.Context) (*origin, error)
	// wanted asks it whether the copy is still wanted.
	wanted func(context.Context) (bool, error)
}

// fill gives a copy one turn. It returns no error only when the copy is whole. record may be nil.
func (p *provisioner) fill(ctx context.Context, job copyJob, record *intent, spec *v1alpha1.MountpointClusterSpec) (*intent, error) {
	if record.at(stageOffered) {
		return record, nil
	}
	if !record.at(stageCopying) {
		var err error
		if record, err = p.beginCopy(ctx, job, record, spec); err != nil {
			return nil, err
		}
	}
	record.volume = job.target
	s, err := p.open(ctx, job.target, spec)
	if err != nil {
		return nil, err
	}
	found, err := s.readProof(ctx)
	if err != nil {
		return nil, err
	}
	if found == nil || *found != s.proof {
		// The position says nothing of storage that is no longer the one that we made.
		return nil, errors.Join(fmt.Errorf("the proof %q of the unfinished copy has gone, so the copy starts again", s.proof.Key()), p.abandon(ctx, record, spec))
	}
	if err := p.copyTurn(ctx, job, record, s, spec); err != nil {
		return nil, err
	}
	// A request that the store carries out late would undo what the copy's user has written by then.
	if unsettled := time.Until(record.copy.Settled); unsettled > 0 {
		return nil, later(unsettled)
	}
	// The hold on a snapshot does not bind another cluster.
	return record, p.checkSealed(ctx, record.copy.From, record.copy.Position.Copied, job.target, spec)
}

// beginCopy makes the target's storage and takes hold of the source.
func (p *provisioner) beginCopy(ctx context.Context, job copyJob, record *intent, spec *v1alpha1.MountpointClusterSpec) (*intent, error) {
	from, err := job.origin(ctx)
	if err == nil {
		_, err = p.openOrigin(ctx, from, job.target, spec)
	}
	if err == nil {
		err = p.checkSealed(ctx, from, store.Mark{}, job.target, spec)
	}
	if err != nil {
		if undoErr := p.abandon(ctx, record, spec); undoErr != nil {
			return nil, undoErr
		}
		return nil, err
	}
	record, err = p.makeStorage(ctx, job.target, &copyState{Stage: stagePlanned, From: from}, record, spec)
	if err != nil {
		return nil, err
	}
	// Whoever deletes the source's data first sees its object gone, and then looks for records.
	// So if the object is still there now, ours will be found.
	again, err := job.origin(ctx)
	if err != nil {
		return nil, err
	}
	if again.UID != from.UID {
		return nil, errInterrupted
	}
	record.copy.Stage, record.copy.Started, record.copy.Record = stageCopying, time.Now(), record.object.UID
	return record, nil
}

func (p *provisioner) copyTurn(ctx context.Context, job copyJob, record *intent, s *storage, spec *v1alpha1.MountpointClusterSpec) error {
	state := record.copy
	from, err := p.openOrigin(ctx, state.From, job.target, spec)
	if err != nil {
		return err
	}
	tree := store.TreeCopy{
		Copier: p.pace.copier, Source: from.prefix, Target: s.MountPrefix(), ProveRead: from.foreign, Turn: p.pace.turn, Interval: p.pace.watch,
		Save: func(position store.Position) error {
			state.Position = position
			return p.saveIntent(ctx, record)
		},
		Watch: func(tally store.Tally) error {
			p.showProgress(job, state.From, state.Started, tally)
			// No answer is no reason to stop.
			if wanted, err := job.wanted(ctx); err == nil && !wanted {
				return errInterrupted
			}
			return nil
		},
	}
	tree.From, tree.To, tree.StorageClass = from.objects, s.bucket, s.storageClass
	if tree.Nested, err = from.holds(ctx, s); err != nil {
		return err
	}
	p.noteDeath(state)
	state.Running = true
	state.Position, err = tree.Run(ctx, state.Position)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(err, store.ErrPaused) {
		err = errInterrupted
	}
	if state.Running = false; err != nil && !errors.Is(err, errInterrupted) && !store.Refused(err) {
		state.Settled = time.Now().Add(p.pace.settle)
	}
	if saveErr := p.saveIntent(ctx, record); err == nil {
		return saveErr
	}
	return fmt.Errorf("copying %s: %w", state.From, err)
}

// noteDeath allows for the requests of a controller that did not end its turn.
func (p *provisioner) noteDeath(state *copyState) {
	if state.Running {
		state.Running, state.Settled = false, time.Now().Add(p.pace.settle)
	}
}

// holds reports whether the target lies inside the source.
func (r *reader) holds(ctx context.Context, s *storage) (bool, error) {
	if s.OwnBucket() || !strings.HasPrefix(s.Prefix, r.prefix) {
		return false, nil
	}
	if !r.hidden() {
		return r.bucket == s.Bucket, nil
	}
	found, err := r.objects.ReadProof(ctx, s.proof.Key())
	return found != nil && *found == s.proof, err
}

// checkSealed refuses a snapshot that is not whole in the store, whatever its status says.
func (p *provisioner) checkSealed(ctx context.Context, from *origin, copied store.Mark, target *corev1.PersistentVolume, spec *v1alpha1.MountpointClusterSpec) error {
	if from.Kind != kindSnapshot {
		return nil
	}
	source, err := p.openOrigin(ctx, from, target, spec)
	if err != nil {
		return err
	}
	at := class.LocationOf(from.Volume)
	seal, err := readSeal(ctx, source.objects, at)
	if err == nil && copied.End && copied.Objects < seal.Objects {
		return refusal{because("%s has lost objects: it had %d, and %d were found", from, seal.Objects, copied.Objects).
			WithFix(problem.Admin, "look for a lifecycle rule on %s, and delete this claim; a static volume can read what is left", at)}
	}
	return err
}

func readSeal(ctx context.Context, bucket *store.Bucket, at class.Location) (*store.Seal, error) {
	proof := store.Proof{Prefix: at.MountPrefix(), OwnBucket: at.OwnBucket()}
	seal, err := bucket.ReadSeal(ctx, proof)
	if err == nil && seal == nil {
		err = because("there is no whole snapshot at %s, as the object %q is missing", at, proof.SealKey()).
			WithFix(problem.Admin, "it was deleted or never finished, so use another, or correct the snapshotHandle")
	}
	return seal, err
}

// offer records, before a copy is handed over, that it may have been.
func (p *provisioner) offer(ctx context.Context, record *intent) error {
	if !record.at(stageCopying) {
		return nil
	}
	record.copy.Stage = stageOffered
	return p.saveIntent(ctx, record)
}
