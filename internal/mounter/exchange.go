package mounter

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/endpointcreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
)

const (
	exchangeTimeout = 15 * time.Second
	metadataTimeout = 4 * time.Second

	noIdentityFix = "set spec.s3.credentialsSecret, give the volume a nodePublishSecretRef, or give the service account " + names.Node + " a role (on OpenShift, with ROLEARN in the Subscription)"
)

// exchange gets keys from the one source that the plugin chose.
func (s *signIn) exchange(ctx context.Context, source protocol.Credentials) (aws.Credentials, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	var keys aws.Credentials
	var err error
	var peer, fix string
	switch {
	case source.WebIdentity != nil:
		peer, fix = cmp.Or(s.volume.STSEndpoint, "AWS STS"), "check that the role exists and that its trust policy names this service account and the cluster's OIDC provider"
		keys, err = s.assumeRole(ctx, source.WebIdentity)
	case source.Container != nil:
		peer, fix = source.Container.URI, "check that the service account has a Pod Identity association, or annotate it with eks.amazonaws.com/role-arn"
		keys, err = endpointcreds.New(source.Container.URI, func(o *endpointcreds.Options) {
			o.HTTPClient, o.Retryer, o.AuthorizationToken = s.network, store.QuickRetryer(), source.Container.Token
		}).Retrieve(ctx)
	case source.NodeRole:
		return s.nodeRole(ctx)
	default:
		return keys, errors.New("the node plugin sent no credentials for a volume that signs its requests; recreate the pod")
	}
	if err == nil && !keys.HasKeys() {
		err = errors.New("the answer holds no keys")
	}
	if err != nil {
		failure := store.Describe(err, peer)
		return keys, cannotStart("cannot sign in as %s: %s", source.Description, failure.Cause).WithFix(problem.Admin, "%s", cmp.Or(failure.Fix, fix))
	}
	return keys, nil
}

func (s *signIn) assumeRole(ctx context.Context, identity *protocol.WebIdentity) (aws.Credentials, error) {
	options := sts.Options{HTTPClient: s.network, Retryer: store.QuickRetryer(), Region: s.network.settings.stsRegion}
	if s.volume.STSEndpoint != "" {
		options.BaseEndpoint = &s.volume.STSEndpoint
	} else if options.Region == "" {
		options.Region = s.nodeRegion(ctx)
	}
	options.Region = cmp.Or(options.Region, store.DefaultRegion)
	return stscreds.NewWebIdentityRoleProvider(sts.New(options), identity.RoleARN, identityToken(identity.Token),
		func(o *stscreds.WebIdentityRoleOptions) { o.RoleSessionName = names.Binary }).Retrieve(ctx)
}

// identityToken gives the SDK a token that is in no file.
type identityToken string

func (t identityToken) GetIdentityToken() ([]byte, error) { return []byte(t), nil }

func (s *signIn) metadata() *imds.Client {
	state := imds.ClientEnabled
	if s.network.settings.metadataDisabled {
		state = imds.ClientDisabled
	}
	// The SDK gives a client of this type its short timeouts.
	direct := awshttp.NewBuildableClient().WithTransportOptions(func(transport *http.Transport) { transport.Proxy = nil })
	return imds.New(imds.Options{Endpoint: s.network.settings.metadataEndpoint, ClientEnableState: state, HTTPClient: direct})
}

// nodeRegion is empty off AWS.
func (s *signIn) nodeRegion(ctx context.Context) string {
	if home := s.network.settings.homeRegion; home != "" {
		return home
	}
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout/2)
	defer cancel()
	out, err := s.metadata().GetRegion(ctx, nil)
	if err != nil {
		return ""
	}
	return out.Region
}

func (s *signIn) nodeRole(ctx context.Context) (aws.Credentials, error) {
	if s.network.settings.metadataDisabled {
		return aws.Credentials{}, cannotStart("no credentials are configured, and AWS_EC2_METADATA_DISABLED rules out the node's role").WithFix(problem.Admin, noIdentityFix)
	}
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	keys, err := ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = s.metadata() }).Retrieve(ctx)
	if err != nil {
		return keys, cannotStart("no credentials are configured, and the node's role is not available (%s), as on OpenShift or when the metadata hop limit is 1",
			store.Describe(err, "the instance metadata service").Cause).WithFix(problem.Admin, noIdentityFix)
	}
	return keys, nil
}
