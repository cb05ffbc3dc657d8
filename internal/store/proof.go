package store

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// ProofDirectory holds the proofs of a bucket's volumes. No provisioned volume is mounted at or above it.
const ProofDirectory = ".mountpoint-operator/"

// ProofVersion is the format of the proofs that this program writes, and the only one it acts on.
const ProofVersion = 1

// proofFile cannot be part of a volume's prefix, where no part starts with a dot.
const proofFile = ".owner.json"

const maxProofSize = 16 << 10

// Proof is the object that says for which volume of which cluster a prefix or a bucket was made.
type Proof struct {
	Version int `json:"version"`
	// Cluster is the UID of the kube-system namespace.
	Cluster string `json:"cluster"`
	// Volume is the PersistentVolume's name.
	Volume string `json:"volume"`
	Bucket string `json:"bucket"`
	// Prefix is the one that is mounted.
	Prefix string `json:"prefix"`
	// OwnBucket is true if the bucket was made for the volume.
	OwnBucket bool `json:"ownBucket"`
}

// Key is named after what the proof claims, not after its volume. So two claims to one prefix
// meet at one object, even if they come from two clusters and the prefix is still empty.
func (p Proof) Key() string { return p.directory() + proofFile }

func (p Proof) directory() string {
	if p.OwnBucket {
		return ProofDirectory
	}
	return ProofDirectory + p.Prefix
}

// ReadProof returns the proof stored at a key, or nil if there is none.
// An object that is no proof gives one whose Version is 0.
func (b *Bucket) ReadProof(ctx context.Context, key string) (*Proof, error) {
	return readRecord[Proof](ctx, b, key)
}

func readRecord[T Proof | Seal](ctx context.Context, b *Bucket, key string) (*T, error) {
	out, err := b.api.GetObject(ctx, &awss3.GetObjectInput{Bucket: &b.cfg.Bucket, Key: &key})
	if err != nil {
		return nil, unlessGone(b.explain(err))
	}
	defer func() { _ = out.Body.Close() }()
	data, err := io.ReadAll(io.LimitReader(out.Body, maxProofSize))
	if err != nil {
		return nil, fmt.Errorf("reading %q in bucket %q failed: %s; it is tried again", key, b.cfg.Bucket, rootCause(err))
	}
	record := new(T)
	if json.Unmarshal(data, record) != nil {
		record = new(T)
	}
	return record, nil
}

// CreateProof stores a proof unless there is one; see Taken. A store without conditional writes stores it anyway.
func (b *Bucket) CreateProof(ctx context.Context, proof Proof) error {
	err := putRecord(ctx, b, proof.Key(), proof, new("*"))
	if unsupported(err) {
		return b.ReplaceProof(ctx, proof)
	}
	return err
}

// ReplaceProof stores a proof over the one that is there.
func (b *Bucket) ReplaceProof(ctx context.Context, proof Proof) error {
	return putRecord(ctx, b, proof.Key(), proof, nil)
}

func putRecord[T Proof | Seal](ctx context.Context, b *Bucket, key string, record T, ifNoneMatch *string) error {
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	_, err = b.api.PutObject(ctx, &awss3.PutObjectInput{
		Bucket: &b.cfg.Bucket, Key: &key, Body: bytes.NewReader(data), ContentType: new("application/json"),
		IfNoneMatch: ifNoneMatch, ServerSideEncryption: types.ServerSideEncryption(b.cfg.SSE), SSEKMSKeyId: optional(b.cfg.KMSKeyID),
	}, b.withDigest)
	return b.explain(err)
}

// withDigest is for buckets with object lock, which take no write without a digest. Directory buckets take none with this one.
func (b *Bucket) withDigest(o *awss3.Options) {
	if !strings.HasSuffix(b.cfg.Bucket, "--x-s3") {
		o.APIOptions = append(o.APIOptions, smithyhttp.AddContentChecksumMiddleware)
	}
}

// DeleteProof deletes every version of a proof.
func (b *Bucket) DeleteProof(ctx context.Context, proof Proof) error {
	return b.drainObjects(ctx, proof.directory(), func(key string) bool { return key == proof.Key() }, Progress{})
}

// OverlappingProof returns the key of a proof that claims a prefix above or below this one's, or "".
func (b *Bucket) OverlappingProof(ctx context.Context, proof Proof) (string, error) {
	if key, err := b.DeeperProof(ctx, proof); key != "" || err != nil {
		return key, err
	}
	directory := proof.directory()
	for i := range len(directory) - 1 {
		if directory[i] != '/' {
			continue
		}
		key := directory[:i+1] + proofFile
		above, err := b.ReadProof(ctx, key)
		if err != nil {
			return "", err
		}
		if above != nil {
			return key, nil
		}
	}
	return "", nil
}

// DeeperProof returns the key of a proof that claims a prefix below this one's, or "".
func (b *Bucket) DeeperProof(ctx context.Context, proof Proof) (string, error) {
	found, err := b.first(ctx, b.listObjects, proof.directory(), pageSize, func(key string) bool {
		return key != proof.Key() && strings.HasSuffix(key, "/"+proofFile)
	})
	if len(found) == 0 {
		return "", err
	}
	return found[0].key, nil
}
