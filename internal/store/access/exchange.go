package access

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
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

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

func cannotSignIn(format string, args ...any) problem.Problem {
	return problem.New(names.ReasonMountFailed, format, args...)
}

// Exchange gets keys from the one source that the plugin chose.
func (n *Network) Exchange(ctx context.Context, source protocol.Credentials) (aws.Credentials, error) {
	return n.exchange(ctx, source, "")
}

// exchange takes a session policy for a web identity.
func (n *Network) exchange(ctx context.Context, source protocol.Credentials, policy string) (aws.Credentials, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()
	var keys aws.Credentials
	var err error
	var peer, fix string
	switch {
	case source.Keys != nil:
		return aws.Credentials{AccessKeyID: source.Keys.ID, SecretAccessKey: source.Keys.Secret, SessionToken: source.Keys.SessionToken}, nil
	case source.WebIdentity != nil:
		service := n.sts(ctx, n.Settings.stsEndpoint)
		peer, fix = service.String(), "check that the role exists and that its trust policy names this service account and the cluster's OIDC provider"
		keys, err = service.AssumeRoleWithToken(ctx, source.WebIdentity.Token, source.WebIdentity.RoleARN, policy)
	case source.Container != nil:
		peer, fix = source.Container.URI, "check that the service account has a Pod Identity association, or annotate it with eks.amazonaws.com/role-arn"
		keys, err = endpointcreds.New(source.Container.URI, func(o *endpointcreds.Options) {
			o.HTTPClient, o.Retryer, o.AuthorizationToken = n, store.QuickRetryer(), source.Container.Token
		}).Retrieve(ctx)
	case source.NodeRole:
		return n.nodeRole(ctx)
	default:
		return keys, errors.New("the node plugin sent no credentials for a volume that signs its requests; recreate the pod")
	}
	if err == nil && !keys.HasKeys() {
		err = errors.New("the answer holds no keys")
	}
	if err != nil {
		failure := store.Describe(err, peer)
		return keys, cannotSignIn("cannot sign in as %s: %s", source.Description, failure.Cause).WithFix(problem.Admin, "%s", cmp.Or(failure.Fix, fix))
	}
	return keys, nil
}

func (n *Network) sts(ctx context.Context, endpoint string) store.STS {
	service := store.STS{Endpoint: endpoint, Region: n.Settings.STSRegion, Client: n}
	if endpoint == "" && service.Region == "" {
		service.Region = n.NodeRegion(ctx)
	}
	return service
}

func (n *Network) metadata() *imds.Client {
	state := imds.ClientEnabled
	if n.Settings.MetadataDisabled {
		state = imds.ClientDisabled
	}
	// The SDK gives a client of this type its short timeouts.
	direct := awshttp.NewBuildableClient().WithTransportOptions(func(transport *http.Transport) { transport.Proxy = nil })
	return imds.New(imds.Options{Endpoint: n.Settings.metadataEndpoint, ClientEnableState: state, HTTPClient: direct})
}

// NodeRegion is empty off AWS.
func (n *Network) NodeRegion(ctx context.Context) string {
	if home := n.Settings.HomeRegion; home != "" {
		return home
	}
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout/2)
	defer cancel()
	out, err := n.metadata().GetRegion(ctx, nil)
	if err != nil {
		return ""
	}
	return out.Region
}

func (n *Network) nodeRole(ctx context.Context) (aws.Credentials, error) {
	if n.Settings.MetadataDisabled {
		return aws.Credentials{}, cannotSignIn("no credentials are configured, and AWS_EC2_METADATA_DISABLED rules out the node's role").WithFix(problem.Admin, noIdentityFix)
	}
	ctx, cancel := context.WithTimeout(ctx, metadataTimeout)
	defer cancel()
	keys, err := ec2rolecreds.New(func(o *ec2rolecreds.Options) { o.Client = n.metadata() }).Retrieve(ctx)
	if err != nil {
		return keys, cannotSignIn("no credentials are configured, and the node's role is not available (%s), as on OpenShift or when the metadata hop limit is 1",
			store.Describe(err, "the instance metadata service").Cause).WithFix(problem.Admin, noIdentityFix)
	}
	return keys, nil
}
