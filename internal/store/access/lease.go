package access

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"

	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	leaseTimeout = 2 * exchangeTimeout
	// ownRights stands where a request needs a role and the volume names none. MinIO then narrows the caller's own rights.
	ownRights = "arn:aws:iam:::role/mountpoint-operator"
	// minSecretLength keeps a short test key from being found in ordinary words.
	minSecretLength = 8

	scopeFix = "if the store's STS is at another address, set the attribute stsEndpoint, and if it wants a role, roleArn. On a store without STS, remove scopeCredentials and give the volume a Secret of its own"

	copyWarning = "is scoped only in part: the store does not apply a session policy to the source of a copy, so its mount pod's keys can copy " +
		"other volumes' objects into it; to rule that out, give the volume a Secret that reaches only its own data"
)

// Lease returns what a mount pod gets in place of a volume's identity: short-lived keys of the volume's role,
// or for its prefix alone. No key or token of the identity is in the result, or in the error.
func Lease(ctx context.Context, v *volume.Volume, identity protocol.Credentials) (protocol.Credentials, error) {
	ctx, cancel := context.WithTimeout(ctx, leaseTimeout)
	defer cancel()
	l := &lease{Network: NewNetwork(NewSettings(nil, identity.Env, v)), volume: v, identity: identity}
	l.Trust(identity.CA)
	defer l.Close()
	keys, err := l.obtain(ctx)
	var copiesBeyond bool
	if err == nil && v.ScopeCredentials {
		copiesBeyond, err = l.checkScope(ctx, keys)
	}
	if err != nil {
		return protocol.Credentials{}, l.redacted(err, keys)
	}
	leased := protocol.Credentials{
		Description: l.describe(), CA: identity.CA, Env: identity.Env,
		Keys: &protocol.Keys{ID: keys.AccessKeyID, Secret: keys.SecretAccessKey, SessionToken: keys.SessionToken, Expires: keys.Expires.Truncate(time.Second)},
	}
	if copiesBeyond {
		leased.Description, leased.Warning = leased.Description+" except for copies", copyWarning
	}
	return leased, nil
}

type lease struct {
	*Network
	volume   *volume.Volume
	identity protocol.Credentials
	// own are the identity's keys, once they are known.
	own aws.Credentials
}

func (l *lease) describe() string {
	text := l.identity.Description
	if l.volume.RoleARN != "" {
		text += ", assuming role " + l.volume.RoleARN
	}
	if l.volume.ScopeCredentials {
		text += ", scoped to the volume"
	}
	return text
}

// policy is empty unless the volume is scoped. On AWS it takes the partition from the role, or else from the region.
func (l *lease) policy(role, region string) string {
	if !l.volume.ScopeCredentials {
		return ""
	}
	partition := "aws"
	switch parts := strings.Split(role, ":"); {
	case !l.volume.OnAWS():
	case len(parts) > 1:
		partition = parts[1]
	case strings.HasPrefix(region, "cn-"):
		partition = "aws-cn"
	case strings.HasPrefix(region, "us-gov-"):
		partition = "aws-us-gov"
	}
	return l.volume.SessionPolicy(partition)
}

// obtain puts the policy in the last request to STS, since a session does not pass its policy on to the next.
func (l *lease) obtain(ctx context.Context) (keys aws.Credentials, err error) {
	v := l.volume
	if token := l.identity.WebIdentity; token != nil && v.RoleARN == "" {
		return l.exchange(ctx, l.identity, l.policy(token.RoleARN, ""))
	}
	if l.own, err = l.Exchange(ctx, l.identity); err != nil {
		return keys, err
	}
	service, fix := l.sts(ctx, v.RoleEndpoint()), store.RoleFix
	policy := l.policy(v.RoleARN, service.Region)
	switch {
	case v.RoleARN != "":
		keys, err = service.AssumeRole(ctx, l.own, v.RoleARN, policy)
		if !v.OnAWS() {
			fix += ". If the store's STS is at another address, set the attribute stsEndpoint"
		}
	case !v.OnAWS():
		keys, err = service.AssumeRole(ctx, l.own, ownRights, policy)
		fix = scopeFix
	case l.own.SessionToken == "":
		keys, err = service.Federate(ctx, l.own, policy)
		fix = "allow that user sts:GetFederationToken, or set the attribute roleArn to a role that it may assume"
	default:
		return keys, cannotSignIn("%s has temporary keys, which AWS narrows only by way of a role", l.identity.Description).
			WithFix(problem.Admin, "set the attribute roleArn to a role that it may assume, which can be its own")
	}
	if err == nil && keys.SecretAccessKey == l.own.SecretAccessKey {
		err = errors.New("the answer holds the very keys that asked")
	}
	if err != nil {
		failure := store.Describe(err, service.String())
		return keys, cannotSignIn("STS gives no keys for %s: %s", l.describe(), failure.Cause).WithFix(problem.Admin, "%s", cmp.Or(failure.Fix, fix))
	}
	return keys, nil
}

// checkScope tries the keys, since a store that does not know session policies ignores them. Amazon S3 needs no
// proof, and there a bucket's own policy can give more to everybody.
func (l *lease) checkScope(ctx context.Context, keys aws.Credentials) (copiesBeyond bool, err error) {
	if l.volume.OnAWS() {
		return false, nil
	}
	cfg := store.ConfigOf(l.volume)
	cfg.Region, cfg.Identity = l.Settings.BucketRegion, l.describe()
	bucket := store.New(cfg, l, credentials.StaticCredentialsProvider{Value: keys}, store.QuickRetryer())
	confined, err := bucket.Confined(ctx, l.volume.Prefix)
	switch failure, ok := errors.AsType[*store.Error](err); {
	case ok && failure.Status == http.StatusForbidden:
		return false, cannotSignIn("the store does not take the keys from STS: %s", failure.Cause).
			WithFix(problem.Admin, "set the attribute stsEndpoint to this store's own STS, and check the region and the clocks")
	case ok:
		return false, cannotSignIn("cannot check that the keys from STS reach only the volume: %s", failure.Cause).WithFix(problem.Admin, "%s", failure.Fix)
	case err != nil:
		return false, err
	case !confined:
		return false, cannotSignIn("the keys from STS reach beyond the volume, so the store ignores session policies or the bucket is public").
			WithFix(problem.Admin, "make the bucket private, or remove scopeCredentials and give the volume a Secret of its own")
	}
	return !l.volume.ReadOnly && bucket.CopiesFromBeyond(ctx, l.volume.Prefix), nil
}

// redacted is for a server that repeats what it was sent.
func (l *lease) redacted(err error, granted aws.Credentials) error {
	secrets := []string{l.own.AccessKeyID, l.own.SecretAccessKey, l.own.SessionToken, granted.AccessKeyID, granted.SessionToken}
	if web := l.identity.WebIdentity; web != nil {
		secrets = append(secrets, web.Token)
	}
	if container := l.identity.Container; container != nil {
		secrets = append(secrets, container.Token)
	}
	p := problem.From(err, "")
	for _, secret := range secrets {
		if len(secret) >= minSecretLength {
			p.Cause, p.Fix = strings.ReplaceAll(p.Cause, secret, "[redacted]"), strings.ReplaceAll(p.Fix, secret, "[redacted]")
		}
	}
	return p
}
