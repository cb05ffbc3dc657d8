package access_test

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var (
	minio *testenv.S3
	// webIdentity is one that minio trusts with all its buckets.
	webIdentity *protocol.WebIdentity
)

func TestAccess(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	RegisterFailHandler(Fail)
	RunSpecs(t, "Access")
}

var _ = BeforeSuite(func() {
	encode := base64.RawURLEncoding.EncodeToString
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	Expect(err).NotTo(HaveOccurred())
	// The one answer is both the issuer's description and its set of keys.
	issuer := testenv.StartServer("127.0.0.1", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"jwks_uri":"http://%s","keys":[{"kty":"RSA","alg":"RS256","kid":"1","e":"AQAB","n":%q}]}`, r.Host, encode(key.N.Bytes()))
	}))
	minio = testenv.StartMinIO("MINIO_IDENTITY_OPENID_CONFIG_URL="+issuer.URL, "MINIO_IDENTITY_OPENID_CLIENT_ID="+names.AudienceSTS, "MINIO_IDENTITY_OPENID_ROLE_POLICY=readwrite")

	signed := encode([]byte(`{"alg":"RS256","kid":"1"}`)) + "." +
		encode(fmt.Appendf(nil, `{"sub":"system:serviceaccount:team:app","aud":%q,"exp":%d}`, names.AudienceSTS, time.Now().Add(24*time.Hour).Unix()))
	digest := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])
	Expect(err).NotTo(HaveOccurred())
	role := sha1.Sum([]byte(names.AudienceSTS)) // MinIO names the role so.
	webIdentity = &protocol.WebIdentity{RoleARN: "arn:minio:iam:::role/" + encode(role[:]), Token: signed + "." + encode(signature)}
	Eventually(func() error { _, err := minio.SessionKeys(""); return err }, time.Minute).Should(Succeed())
})
