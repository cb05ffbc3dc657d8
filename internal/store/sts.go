package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/aws-sdk-go-v2/service/sts/types"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// sessionSeconds is the longest that AWS grants to a role that another role assumes.
const sessionSeconds = 3600

// STS is a token service. Each method takes a session policy, which may be empty, and returns keys that expire.
type STS struct {
	// Endpoint is empty for AWS.
	Endpoint, Region string
	Client           aws.HTTPClient
}

func (s STS) String() string { return cmp.Or(s.Endpoint, "AWS STS") }

func (s STS) api(as aws.Credentials) *sts.Client {
	return sts.New(sts.Options{
		BaseEndpoint: optional(s.Endpoint), Region: cmp.Or(s.Region, DefaultRegion), HTTPClient: s.Client,
		// AWS gives that code when it could not fetch the issuer's keys, too.
		Retryer:     retry.AddWithErrorCodes(QuickRetryer(), "InvalidIdentityToken"),
		Credentials: credentials.StaticCredentialsProvider{Value: as},
	})
}

// AssumeRole signs its request with the given keys.
func (s STS) AssumeRole(ctx context.Context, as aws.Credentials, role, policy string) (aws.Credentials, error) {
	out, err := s.api(as).AssumeRole(ctx, &sts.AssumeRoleInput{
		RoleArn: &role, RoleSessionName: new(names.Binary), Policy: optional(policy), DurationSeconds: aws.Int32(sessionSeconds),
	})
	if err != nil {
		return aws.Credentials{}, err
	}
	return granted(out.Credentials)
}

// AssumeRoleWithToken exchanges a web identity token.
func (s STS) AssumeRoleWithToken(ctx context.Context, token, role, policy string) (aws.Credentials, error) {
	input := &sts.AssumeRoleWithWebIdentityInput{RoleArn: &role, RoleSessionName: new(names.Binary), WebIdentityToken: &token}
	if policy != "" {
		// MinIO's keys would otherwise last as long as the token, which can be a day or more.
		input.Policy, input.DurationSeconds = &policy, aws.Int32(sessionSeconds)
	}
	out, err := s.api(aws.Credentials{}).AssumeRoleWithWebIdentity(ctx, input, func(o *sts.Options) { o.Credentials = nil })
	if err != nil {
		return aws.Credentials{}, err
	}
	return granted(out.Credentials)
}

// Federate narrows the keys of an IAM user, which takes no role. Only AWS offers it.
func (s STS) Federate(ctx context.Context, as aws.Credentials, policy string) (aws.Credentials, error) {
	out, err := s.api(as).GetFederationToken(ctx, &sts.GetFederationTokenInput{
		Name: new(names.Binary), Policy: &policy, DurationSeconds: aws.Int32(sessionSeconds),
	})
	if err != nil {
		return aws.Credentials{}, err
	}
	return granted(out.Credentials)
}

// granted allows for a server that is no STS, and answers with a page that the SDK reads as empty.
func granted(answer *types.Credentials) (aws.Credentials, error) {
	if answer == nil || aws.ToString(answer.AccessKeyId) == "" || aws.ToString(answer.SecretAccessKey) == "" || answer.Expiration == nil {
		return aws.Credentials{}, errors.New("the answer holds no keys")
	}
	if answer.Expiration.Before(time.Now()) {
		return aws.Credentials{}, errors.New("its keys have expired already, so its clock or this node's is wrong")
	}
	return aws.Credentials{
		AccessKeyID: *answer.AccessKeyId, SecretAccessKey: *answer.SecretAccessKey, SessionToken: aws.ToString(answer.SessionToken),
		CanExpire: true, Expires: *answer.Expiration,
	}, nil
}
