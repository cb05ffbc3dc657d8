package testenv

import (
	"context"
	"errors"
	"fmt"
	"html"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go/encoding/httpbinding"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// RoleRequest is a request to a RoleService. Caller is the access key id that signed it, or its web identity token.
type RoleRequest struct{ Action, Caller, Role, Policy string }

// RoleService is an STS with trust policies, which the tests' stores lack. It checks no signature.
type RoleService func(RoleRequest) (aws.Credentials, error)

func (grant RoleService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	request := RoleRequest{r.PostFormValue("Action"), r.PostFormValue("WebIdentityToken"), r.PostFormValue("RoleArn"), r.PostFormValue("Policy")}
	if _, credential, signed := strings.Cut(r.Header.Get("Authorization"), "Credential="); signed {
		request.Caller, _, _ = strings.Cut(credential, "/")
	}
	keys, err := grant(request)
	if err != nil {
		w.WriteHeader(http.StatusForbidden)
		_, _ = fmt.Fprintf(w, "<ErrorResponse><Error><Code>AccessDenied</Code><Message>%s</Message></Error></ErrorResponse>", html.EscapeString(err.Error()))
		return
	}
	_, _ = fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials>
		<AccessKeyId>%s</AccessKeyId><SecretAccessKey>%s</SecretAccessKey><SessionToken>%s</SessionToken><Expiration>%s</Expiration>
		</Credentials></%[1]sResult></%[1]sResponse>`,
		html.EscapeString(request.Action), keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken, keys.Expires.UTC().Format(time.RFC3339))
}

// SessionKeys gets temporary keys from a MinIO's own STS. The session policy may be empty.
func (s *S3) SessionKeys(policy string) (aws.Credentials, error) {
	options := s.Client.Options()
	input := &sts.AssumeRoleInput{RoleArn: new("arn:aws:iam:::role/any"), RoleSessionName: new("test")}
	if policy != "" {
		input.Policy = &policy
	}
	out, err := sts.New(sts.Options{BaseEndpoint: &s.Endpoint, Region: options.Region, Credentials: options.Credentials, HTTPClient: options.HTTPClient}).
		AssumeRole(context.Background(), input)
	if err != nil {
		return aws.Credentials{}, err
	}
	keys := out.Credentials
	return aws.Credentials{AccessKeyID: *keys.AccessKeyId, SecretAccessKey: *keys.SecretAccessKey, SessionToken: *keys.SessionToken, Expires: *keys.Expiration}, nil
}

// Reach tries everything on an object with the given keys, and returns what the store did not refuse with 403:
// "read", "list", "copy" (from it to the key own in ownBucket), "write" and "delete". The object must exist.
func (s *S3) Reach(keys aws.Credentials, bucket, key, ownBucket, own string) ([]string, error) {
	ctx := context.Background()
	api := s3.New(s.Client.Options(), func(o *s3.Options) { o.Credentials = credentials.StaticCredentialsProvider{Value: keys} })
	_, read := api.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &bucket, Key: &key})
	_, list := api.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: &bucket, Prefix: new(key[:strings.LastIndex(key, "/")+1])})
	_, copied := api.CopyObject(ctx, &s3.CopyObjectInput{Bucket: &ownBucket, Key: &own, CopySource: new(httpbinding.EscapePath(bucket+"/"+key, false))})
	_, write := api.PutObject(ctx, &s3.PutObjectInput{Bucket: &bucket, Key: new(key + ".new"), Body: strings.NewReader("text")})
	_, deleted := api.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &bucket, Key: new(key + ".new")})
	var allowed []string
	for i, err := range []error{read, list, copied, write, deleted} {
		if err == nil {
			allowed = append(allowed, []string{"read", "list", "copy", "write", "delete"}[i])
		} else if response, ok := errors.AsType[*smithyhttp.ResponseError](err); !ok || response.HTTPStatusCode() != http.StatusForbidden {
			return nil, err
		}
	}
	return allowed, nil
}
