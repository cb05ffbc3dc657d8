package access_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store/access"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var _ = Describe("A lease", func() {
	const role = "arn:aws:iam::444455556666:role/data"
	everything := []string{"read", "list", "copy", "write", "delete"}
	var v *volume.Volume
	var identity protocol.Credentials
	BeforeEach(func() {
		v = &volume.Volume{Bucket: minio.NewBucket(), Prefix: "teams/a/", Endpoint: minio.Endpoint, PathStyle: true, ScopeCredentials: true}
		identity = protocol.Credentials{Description: "the identity", Keys: &protocol.Keys{ID: minio.AccessKey, Secret: minio.SecretKey}}
	})
	serve := func(handler http.Handler) string { return testenv.StartServer("127.0.0.1", handler).URL }
	lease := func() (protocol.Credentials, error) { return access.Lease(context.Background(), v, identity) }
	leased := func() aws.Credentials {
		GinkgoHelper()
		got, err := lease()
		Expect(err).NotTo(HaveOccurred())
		Expect(got).To(And(HaveField("WebIdentity", BeNil()), HaveField("Container", BeNil()), HaveField("NodeRole", false), HaveField("Warning", "")))
		Expect(json.Marshal(got)).NotTo(ContainSubstring(minio.SecretKey))
		Expect(got.Keys.Expires).To(BeTemporally("~", time.Now().Add(time.Hour), 15*time.Minute))
		return aws.Credentials{AccessKeyID: got.Keys.ID, SecretAccessKey: got.Keys.Secret, SessionToken: got.Keys.SessionToken}
	}
	reach := func(keys aws.Credentials, bucket, key string) ([]string, error) {
		minio.Put(bucket, key, []byte("text"))
		return minio.Reach(keys, bucket, key, v.Bucket, v.Prefix+"copy")
	}

	DescribeTable("reaches its prefix, and no neighbour", func(prefix string, neighbours ...string) {
		v.Prefix = prefix
		keys := leased()
		Expect(reach(keys, v.Bucket, prefix+"dir/file")).To(Equal(everything))
		for _, neighbour := range append(neighbours, "", ".mountpoint-operator/"+prefix) {
			Expect(reach(keys, v.Bucket, neighbour+"file")).To(BeEmpty(), neighbour)
		}
		Expect(reach(keys, minio.NewBucket(), prefix+"file")).To(BeEmpty())
	},
		EntryDescription("%[1]s"),
		Entry(nil, "team/", "team-2/", "team", "tea/", "Team/", "team*/", "*/", "tea?/", "${aws:username}/", "other/team/"),
		Entry(nil, "teams/ab/", "teams/a/", "teams/abc/", "teams/"),
		Entry(nil, `a b"größe$+[x]/`, "a b/", `a b"größe$+x/`),
	)

	// This is why the parser refuses such a prefix. Written plainly it reaches a neighbour, and in Amazon's way not even itself.
	DescribeTable("has no exact policy on MinIO for a prefix with a pattern", func(prefix, escaped, neighbour string) {
		v.Prefix = prefix
		plain, err := minio.SessionKeys(v.SessionPolicy("aws"))
		Expect(err).NotTo(HaveOccurred())
		Expect(reach(plain, v.Bucket, neighbour+"file")).To(ContainElement("read"))
		keys, err := minio.SessionKeys(strings.ReplaceAll(v.SessionPolicy("aws"), prefix, escaped))
		Expect(err).NotTo(HaveOccurred())
		Expect(reach(keys, v.Bucket, prefix+"file")).To(BeEmpty())
	},
		EntryDescription("%[1]s"),
		Entry(nil, "a*/", "a${*}/", "ab/"),
		Entry(nil, "a?/", "a${?}/", "ab/"),
		Entry(nil, "${aws:SecureTransport}/", "${$}{aws:SecureTransport}/", "false/"),
	)

	It("warns on SeaweedFS, where keys that can write can copy from a neighbour", func() {
		weed, role := testenv.StartS3WithRole()
		v.Bucket, v.Endpoint, v.RoleARN = weed.NewBucket(), weed.Endpoint, role
		weed.Put(v.Bucket, "teams/b/file", []byte("text"))
		warned := And(HaveField("Warning", ContainSubstring("can copy other volumes' objects")), HaveField("Description", HaveSuffix("except for copies")))
		for _, v.Prefix = range []string{"", "teams/a/"} {
			Eventually(lease, time.Minute).Should(warned, v.Prefix)
		}
		Expect(weed.List(v.Bucket, "")).To(ConsistOf("teams/b/file"))
		got, err := lease()
		Expect(err).NotTo(HaveOccurred())
		keys := aws.Credentials{AccessKeyID: got.Keys.ID, SecretAccessKey: got.Keys.Secret, SessionToken: got.Keys.SessionToken}
		Expect(weed.Reach(keys, v.Bucket, "teams/b/file", v.Bucket, v.Prefix+"copy")).To(ConsistOf("copy"))
		v.ReadOnly = true
		Expect(lease()).To(HaveField("Warning", ""))
	})

	It("does not warn on a store that tells anybody of a missing object", func() {
		proxy := testenv.StartProxy("127.0.0.1", minio.Endpoint)
		proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method == http.MethodPut || r.Method == http.MethodHead {
				testenv.WriteS3Error(w, http.StatusNotFound, "NoSuchKey")
				return
			}
			next.ServeHTTP(w, r)
		})
		v.Endpoint, v.STSEndpoint = proxy.URL, minio.Endpoint
		leased()
	})

	It("only reads a read-only volume", func() {
		v.ReadOnly = true
		Expect(reach(leased(), v.Bucket, v.Prefix+"file")).To(ConsistOf("read", "list"))
	})

	It("reaches no other bucket for a volume without a prefix", func() {
		v.Prefix = ""
		keys := leased()
		Expect(reach(keys, v.Bucket, "file")).To(Equal(everything))
		minio.MakeBucket(v.Bucket + "-2")
		Expect(reach(keys, v.Bucket+"-2", "file")).To(BeEmpty())
	})

	It("narrows a web identity without a second role", func() {
		v.STSEndpoint, identity = minio.Endpoint, protocol.Credentials{WebIdentity: webIdentity}
		keys := leased()
		Expect(reach(keys, v.Bucket, v.Prefix+"file")).To(Equal(everything))
		Expect(reach(keys, v.Bucket, "teams/b/file")).To(BeEmpty())
	})

	// The store does not know the identity's own keys, as if they were of another account.
	DescribeTable("has the keys of the role that its identity assumes", func(as func() protocol.Credentials) {
		v.RoleARN, identity = role, as()
		v.STSEndpoint = serve(testenv.RoleService(func(r testenv.RoleRequest) (aws.Credentials, error) {
			switch {
			case r == testenv.RoleRequest{Action: "AssumeRoleWithWebIdentity", Caller: "the-token", Role: "first"}:
				return aws.Credentials{AccessKeyID: "trusted-id", SecretAccessKey: "own", Expires: time.Now().Add(time.Hour)}, nil
			case r.Action == "AssumeRole" && r.Caller == "trusted-id" && r.Role == role:
				return minio.SessionKeys(r.Policy)
			}
			return aws.Credentials{}, fmt.Errorf("%s is not trusted", r.Caller)
		}))
		keys := leased()
		Expect(reach(keys, v.Bucket, v.Prefix+"file")).To(Equal(everything))
		Expect(reach(keys, v.Bucket, "teams/b/file")).To(BeEmpty())
		v.ScopeCredentials = false
		Expect(reach(leased(), v.Bucket, "teams/b/file")).To(Equal(everything))
		v.RoleARN += "-2"
		Expect(lease()).Error().To(MatchError(And(ContainSubstring(v.RoleARN), ContainSubstring("[redacted] is not trusted"), ContainSubstring("trust policy"))))
	},
		Entry("a Secret", func() protocol.Credentials {
			return protocol.Credentials{Keys: &protocol.Keys{ID: "trusted-id", Secret: "own"}}
		}),
		Entry("a web identity", func() protocol.Credentials {
			return protocol.Credentials{WebIdentity: &protocol.WebIdentity{RoleARN: "first", Token: "the-token"}}
		}),
		Entry("EKS Pod Identity", func() protocol.Credentials {
			agent := &testenv.TokenExchange{AccessKey: "trusted-id", SecretKey: "own", Lifetime: time.Hour, Check: func(_, _ string) error { return nil }}
			return protocol.Credentials{Container: &protocol.Container{URI: serve(agent), Token: "the-token"}}
		}),
		Entry("the node's role", func() protocol.Credentials {
			metadata := serve(testenv.InstanceMetadata("trusted-id"))
			return protocol.Credentials{NodeRole: true, Env: map[string]string{"AWS_EC2_METADATA_SERVICE_ENDPOINT": metadata}}
		}),
	)

	It("on AWS narrows a user's keys without a role, and asks for one where the keys are temporary", func() {
		asked := make(chan testenv.RoleRequest, 1)
		v.Endpoint, v.Region = "", "cn-north-1"
		v.STSEndpoint = serve(testenv.RoleService(func(r testenv.RoleRequest) (aws.Credentials, error) {
			asked <- r
			return aws.Credentials{AccessKeyID: "id", SecretAccessKey: "narrow", Expires: time.Now().Add(time.Hour)}, nil
		}))
		leased()
		Expect(asked).To(Receive(Equal(testenv.RoleRequest{Action: "GetFederationToken", Caller: minio.AccessKey, Policy: v.SessionPolicy("aws-cn")})))
		identity.Keys.SessionToken = "temporary"
		Expect(lease()).Error().To(MatchError(ContainSubstring("set the attribute roleArn")))
	})

	It("goes through the volume's private CA", func() {
		secure := testenv.StartProxy("127.0.0.1", minio.Endpoint, testenv.WithTLS())
		v.Endpoint = secure.URL
		Expect(lease()).Error().To(MatchError(ContainSubstring("spec.s3.caBundle")))
		identity.CA = string(secure.CA)
		Expect(lease()).To(HaveField("CA", identity.CA))
	})

	DescribeTable("is refused, and gives no keys", func(service http.Handler, text string) {
		v.STSEndpoint = serve(service)
		for _, v.Prefix = range []string{"teams/a/", ""} {
			got, err := lease()
			Expect(err).To(MatchError(ContainSubstring(text)))
			Expect(got).To(BeZero())
		}
	},
		Entry("by a store without STS", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			testenv.WriteS3Error(w, http.StatusMethodNotAllowed, "MethodNotAllowed")
		}), "On a store without STS, remove scopeCredentials"),
		Entry("by a web page", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, "<html><body>Sign in</body></html>")
		}), "On a store without STS, remove scopeCredentials"),
		Entry("where STS ignores the policy", testenv.RoleService(func(testenv.RoleRequest) (aws.Credentials, error) {
			return minio.SessionKeys("")
		}), "the store ignores session policies"),
		Entry("where STS gives the same keys back", testenv.RoleService(func(testenv.RoleRequest) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: minio.AccessKey, SecretAccessKey: minio.SecretKey, Expires: time.Now().Add(time.Hour)}, nil
		}), "the very keys that asked"),
		Entry("where STS gives keys that the store does not know", testenv.RoleService(func(testenv.RoleRequest) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "of-another-store", SecretAccessKey: "secret", Expires: time.Now().Add(time.Hour)}, nil
		}), "the store does not take the keys from STS"),
		Entry("where the keys have expired", testenv.RoleService(func(testenv.RoleRequest) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "id", SecretAccessKey: "secret", Expires: time.Now().Add(-time.Hour)}, nil
		}), "clock"),
		Entry("where STS refuses", testenv.RoleService(func(testenv.RoleRequest) (aws.Credentials, error) {
			return aws.Credentials{}, errors.New("no")
		}), "answered AccessDenied: no"),
	)

	It("is not named by a store that repeats it", func() {
		v.STSEndpoint = serve(testenv.RoleService(func(testenv.RoleRequest) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "id", SecretAccessKey: "secret", SessionToken: "the-session-token", Expires: time.Now().Add(time.Hour)}, nil
		}))
		v.Endpoint = serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(http.StatusBadRequest)
			_, _ = io.WriteString(w, "<Error><Code>InvalidToken</Code><Message>the-session-token is bad</Message></Error>")
		}))
		Expect(lease()).Error().To(MatchError(ContainSubstring("InvalidToken: [redacted] is bad")))
	})

	It("is refused if the store cannot say how far the keys reach", func() {
		proxy := testenv.StartProxy("127.0.0.1", minio.Endpoint)
		proxy.Cut()
		v.Endpoint, v.STSEndpoint = proxy.URL, minio.Endpoint
		Expect(lease()).Error().To(MatchError(ContainSubstring("cannot check that the keys from STS reach only the volume")))
	})
})
