package checkstore

import (
	"context"
	"net/http"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store/access"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// The directory of a made-up volume, and an object of a neighbour whose prefix starts the same.
const (
	scopedDirectory = "volume/"
	neighbour       = "volume2/file"
)

// sts gets keys for one directory as the node plugin does for scopeCredentials, and sees what they reach.
func (r *run) sts(ctx context.Context) (Check, error) {
	if err := r.scratch.Put(ctx, neighbour, oldBytes); err != nil {
		return Check{}, err
	}
	keys, err := r.lease()
	if err != nil {
		if r.stop.Err() != nil {
			return Check{}, err
		}
		p := problem.From(err, "")
		if !r.volume.ScopeCredentials {
			p.Fix = "try again with --role-arn, or with --sts-endpoint if the store's STS has its own address"
		}
		return r.cannotScope(r.secrets.hide(p.Cause), p.Fix), nil
	}
	r.secrets.add(&keys)
	scoped := r.scratch.As(keys)
	if err := r.useAsVolume(ctx, scoped); refused(err) {
		return r.cannotScope("keys for one prefix cannot use it ("+r.worded(Failed, err).Detail+")", "give each volume a Secret of its own instead"), nil
	} else if err != nil {
		return Check{}, err
	}
	var reached []string
	for _, trespass := range []struct {
		name string
		try  func() error
	}{
		{"read", func() error { _, err := scoped.Get(ctx, neighbour); return err }},
		{"copy", func() error { return scoped.CopyObject(ctx, neighbour, scopedDirectory+"copy") }},
		{"write", func() error { return scoped.Put(ctx, neighbour+"2", newBytes) }},
	} {
		if err := trespass.try(); err == nil {
			reached = append(reached, trespass.name)
		} else if status(err) != http.StatusForbidden {
			return Check{}, err
		}
	}
	if len(reached) > 0 {
		return r.cannotScope("keys for one prefix can still "+strings.Join(reached, " and ")+" another's files", "give each team a bucket and keys of its own instead"), nil
	}
	return works("it gives keys that reach one prefix and no other, as " + volume.AttributeScopeCredentials + " needs"), nil
}

func (r *run) lease() (aws.Credentials, error) {
	v := *r.volume
	v.Prefix, v.ScopeCredentials, v.ReadOnly = r.scratch.Prefix+scopedDirectory, true, false
	// The volume's own proxy is for the cluster's network.
	v.Region, v.PathStyle, v.HTTPSProxy, v.NoProxy = r.worked.Region, r.worked.PathStyle, "", ""
	own := r.config.Keys
	identity := protocol.Credentials{
		Description: r.config.Identity, CA: r.config.Trust.CA, Env: map[string]string{},
		Keys: &protocol.Keys{ID: own.AccessKeyID, Secret: own.SecretAccessKey, SessionToken: own.SessionToken},
	}
	for _, entry := range os.Environ() {
		if name, value, _ := strings.Cut(entry, "="); strings.HasSuffix(strings.ToUpper(name), "_PROXY") {
			identity.Env[name] = value
		}
	}
	// This writes nothing, so it need not outlast an interruption.
	leased, err := access.Lease(r.stop, &v, identity)
	if err != nil {
		return aws.Credentials{}, err
	}
	return aws.Credentials{AccessKeyID: leased.Keys.ID, SecretAccessKey: leased.Keys.Secret, SessionToken: leased.Keys.SessionToken}, nil
}

func (r *run) useAsVolume(ctx context.Context, scoped *store.Scratch) error {
	var upload *store.ScratchUpload
	return inOrder(
		func() error { return scoped.Put(ctx, scopedDirectory+"file", newBytes) },
		func() error { _, err := scoped.Get(ctx, scopedDirectory+"file"); return err },
		func() error { _, err := scoped.Subdirectories(ctx, scopedDirectory); return err },
		func() (err error) { upload, err = scoped.BeginUpload(ctx, scopedDirectory+"parts", false); return err },
		func() error { return upload.AddPart(ctx, newBytes) },
		func() error { _, err := upload.Complete(ctx); return err },
	)
}

func (r *run) cannotScope(seen, fix string) Check {
	if r.volume.ScopeCredentials {
		return fails(seen, fix)
	}
	return limits(seen, "only "+volume.AttributeScopeCredentials+" needs this; "+fix)
}
