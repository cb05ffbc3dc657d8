package store

import (
	"context"
	"time"
)

// sealFile lies beside the proof.
const sealFile = ".whole.json"

// Seal says that a snapshot is whole. It is written after the last object, and deleted before the first.
type Seal struct {
	Version int       `json:"version"`
	Created time.Time `json:"created"`
	// Objects is how many it holds at least, without directories.
	Objects int64 `json:"objects"`
	// Size is the least that a claim must request to be restored from the snapshot.
	Size int64 `json:"size"`
}

// SealKey is where the seal of the proof's storage lies.
func (p Proof) SealKey() string { return p.directory() + sealFile }

// WriteSeal stores a seal.
func (b *Bucket) WriteSeal(ctx context.Context, proof Proof, seal Seal) error {
	return putRecord(ctx, b, proof.SealKey(), seal, nil)
}

// ReadSeal returns the seal, or nil if there is none that this release can read.
func (b *Bucket) ReadSeal(ctx context.Context, proof Proof) (*Seal, error) {
	seal, err := readRecord[Seal](ctx, b, proof.SealKey())
	if seal == nil || seal.Version != ProofVersion {
		return nil, err
	}
	return seal, nil
}

// DeleteSeal deletes every version of a seal.
func (b *Bucket) DeleteSeal(ctx context.Context, proof Proof) error {
	return b.drainObjects(ctx, proof.directory(), func(key string) bool { return key == proof.SealKey() }, Progress{})
}
