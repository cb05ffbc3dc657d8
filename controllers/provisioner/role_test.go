package provisioner

import (
	"errors"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const dataRole = "arn:aws:iam::444455556666:role/data"

// otherAccount is a store that only dataRole can use. The role trusts one access key id.
type otherAccount struct {
	sts     string
	trusted atomic.Value
	granted atomic.Int32
}

// moveToOtherAccount gives the driver keys that the store does not know, and that the role trusts.
func moveToOtherAccount() *otherAccount {
	GinkgoHelper()
	account := &otherAccount{}
	account.trusted.Store("driver-id")
	account.sts = testenv.StartServer("127.0.0.1", testenv.RoleService(func(r testenv.RoleRequest) (aws.Credentials, error) {
		if r != (testenv.RoleRequest{Action: "AssumeRole", Caller: account.trusted.Load().(string), Role: dataRole}) {
			return aws.Credentials{}, errors.New("it is not trusted")
		}
		account.granted.Add(1)
		return aws.Credentials{AccessKeyID: server.AccessKey, SecretAccessKey: server.SecretKey, Expires: time.Now().Add(time.Hour)}, nil
	})).URL
	secret := create(keysSecret(system, unique("driver"), "driver-id", "driver-secret"))
	edit(cluster, func() { cluster.Spec.S3.CredentialsSecret = secret.Name })
	return account
}

func (a *otherAccount) class(bucket string) string {
	return newClass(params{"bucket": bucket, "roleArn": dataRole, "stsEndpoint": a.sts, "scopeCredentials": "true"}).Name
}

var _ = Describe("A volume's role", func() {
	var account *otherAccount
	var bucket string
	BeforeEach(func() { account, bucket = moveToOtherAccount(), server.NewBucket() })

	It("makes, clones and deletes the volumes of its class, with one session", func() {
		expectRefused(newClaim(newClass(params{"bucket": bucket}).Name), "InvalidAccessKeyId")
		className := account.class(bucket)
		clone := expectCopied(newClaim(className, cloneOf(newSource(className).Name)), sampleFiles)
		granted := account.granted.Load()
		expectReclaimed(release(clone))
		expectReclaimed(release(filled(newClaim(newClass(params{"roleArn": dataRole, "stsEndpoint": account.sts}).Name))))
		Expect(account.granted.Load()).To(Equal(granted))
	})

	It("that cannot be assumed is named, and the data is kept", func() {
		className := account.class(bucket)
		pv := filled(newClaim(className))
		account.trusted.Store("nobody")
		p = restart()
		expectRefused(newClaim(className), "cannot assume the role "+dataRole)
		expectKept(release(pv), bucket, "its trust policy names this identity")
		account.trusted.Store("driver-id")
		expectReclaimed(pv)
	})

	It("is not lent to a Secret that it does not trust, though the driver has assumed it", func() {
		className := account.class(bucket)
		filled(newClaim(className))
		static := staticVolume(bucket, "prefix=static/")
		write(class.Location{Bucket: bucket, Prefix: "static/"}, sampleFiles)
		static.Spec.CSI.VolumeAttributes["roleArn"], static.Spec.CSI.VolumeAttributes["stsEndpoint"] = dataRole, account.sts
		secret := create(keysSecret(system, unique("team"), "team-id", "team-secret"))
		static.Spec.CSI.NodePublishSecretRef = &corev1.SecretReference{Namespace: system, Name: secret.Name}
		clone := newClaim(className, cloneOf(claimOn(static).Name))
		expectRefused(clone, secret.Name+" cannot assume the role")
		account.trusted.Store("team-id")
		expectCopied(clone, sampleFiles)
	})

	It("of the target does not read a static source that has none", func() {
		clone := newClaim(account.class(bucket), cloneOf(claimOn(staticVolume(bucket, "prefix=static/")).Name))
		expectRefused(clone, "InvalidAccessKeyId")
	})

	It("is not assumed by the driver at an STS that is for the class's own identity", func() {
		var requests atomic.Int32
		theirs := testenv.StartServer("127.0.0.1", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
		source := newClass(params{"bucket": bucket, "roleArn": dataRole, "stsEndpoint": theirs.URL, "authenticationSource": "pod"})
		expectRefused(newClaim(source.Name), "the driver's credentials are not sent there")
		Expect(requests.Load()).To(BeZero())
	})
})
