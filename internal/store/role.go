package store

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	// maxRoles bounds the keys that rotated Secrets and deleted classes leave behind.
	maxRoles = 256
	// renewRoleBefore is twice the time that a request may take.
	renewRoleBefore = 10 * time.Minute
)

// Role is one that a Connector's identity assumes. The zero value is none.
type Role struct {
	ARN string
	// Endpoint and Region are those of STS, and may be empty.
	Endpoint, Region string
}

// RoleOf returns the role that a volume names.
func RoleOf(v *volume.Volume) Role {
	if v.RoleARN == "" {
		return Role{}
	}
	return Role{ARN: v.RoleARN, Endpoint: v.RoleEndpoint(), Region: v.STSRegion}
}

// RoleFix is for an STS that has refused to let an identity assume a role.
const RoleFix = "check that the role exists, that its trust policy names this identity, and that the identity is allowed sts:AssumeRole on it"

// assumption is a role with the keys that assume it, so that no identity gets what another was granted.
type assumption struct {
	role Role
	// keys are empty for the pod's own identity.
	keys aws.Credentials
}

// assume returns the keys of cfg's role, which all buckets with that role and identity share.
func (c *Connector) assume(shared *session, cfg Config, identity aws.CredentialsProvider) aws.CredentialsProvider {
	key := assumption{role: cfg.Role}
	if cfg.Keys != nil {
		key.keys = *cfg.Keys
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if known := shared.roles[key]; known != nil {
		return known
	}
	if shared.roles == nil || len(shared.roles) >= maxRoles {
		shared.roles = map[assumption]aws.CredentialsProvider{}
	}
	service := STS{Endpoint: cfg.Role.Endpoint, Region: cmp.Or(cfg.Role.Region, cfg.firstRegion()), Client: shared.client}
	shared.roles[key] = aws.NewCredentialsCache(aws.CredentialsProviderFunc(func(ctx context.Context) (aws.Credentials, error) {
		keys, err := identity.Retrieve(ctx)
		if err != nil {
			return keys, err
		}
		if keys, err = service.AssumeRole(ctx, keys, cfg.Role.ARN, ""); err != nil {
			failure := Describe(err, service.String())
			return keys, identityError(fmt.Sprintf("%s cannot assume the role %s: %s; %s", cfg.Identity, cfg.Role.ARN, failure.Cause, cmp.Or(failure.Fix, RoleFix)))
		}
		return keys, nil
	}), func(o *aws.CredentialsCacheOptions) { o.ExpiryWindow = renewRoleBefore })
	return shared.roles[key]
}
