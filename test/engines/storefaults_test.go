package engines

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	s3store "github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// Each is the current store while its specs run.
var (
	garage *testenv.Garage
	ceph   *testenv.Ceph
)

// saying matches a message that has the text, and neither a key's id nor an engine's raw structure.
func saying(text, keyID string) OmegaMatcher {
	return And(ContainSubstring(text), Not(ContainSubstring(keyID)), Not(ContainSubstring("{")))
}

func wrongKeySpecs() {
	spoilt := func(key string) string { return key[:len(key)-4] + "0000" }
	for title, wrong := range map[string]func() *testenv.S3{
		"an unknown key": func() *testenv.S3 { return store.As(spoilt(store.AccessKey), store.SecretKey) },
		"a wrong secret": func() *testenv.S3 { return store.As(store.AccessKey, spoilt(store.SecretKey)) },
	} {
		It("names "+title+" to a claim and to a mount", func() {
			keys := wrong()
			Eventually(cluster.Events).WithArguments(newClaim(exampleClass(store.NewBucket(), keys))).Should(ContainElement(saying("correct the keys", keys.AccessKey)))
			p, _ := examplePod(mountpoint)
			p.credentials.Keys = &protocol.Keys{ID: keys.AccessKey, Secret: keys.SecretKey}
			Expect(p.cause()).To(saying("correct the keys", keys.AccessKey))
		})
	}
	for _, engine := range all {
		It("names a secret that goes wrong under a running "+string(engine), func() {
			p, _ := examplePod(engine)
			expectSecretBlamed(p, func(endpoint string) {
				p.source.MountOptions = withOption(p.source.MountOptions, "endpoint-url", endpoint)
			})
		})
	}
}

// expectSecretBlamed spoils the signatures of a running mount, which is what the store sees once its secret has changed.
func expectSecretBlamed(p *pod, useEndpoint func(string)) {
	GinkgoHelper()
	proxy := testenv.StartProxy("127.0.0.1", store.Endpoint)
	useEndpoint(proxy.URL)
	p.mount()
	writer := p.shell("exec 3>file; echo opened; read; echo text >&3; exec 3>&-")
	proceed, err := writer.StdinPipe()
	Expect(err).NotTo(HaveOccurred())
	said := gbytes.NewBuffer()
	writer.Stdout = said
	Expect(writer.Start()).To(Succeed())
	Eventually(said).Should(gbytes.Say("opened"))
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		scope, _, _ := strings.Cut(r.Header.Get("Authorization"), "Signature=")
		r.Header.Set("Authorization", scope+"Signature="+strings.Repeat("0", 64))
		next.ServeHTTP(w, r)
	})
	Expect(io.WriteString(proceed, "\n")).To(Equal(1))
	_ = writer.Wait()
	_, _ = p.try("stat other")
	Eventually(p.notices).ShouldNot(BeEmpty())
	Expect(p.notices()).To(HaveEach(HaveField("Message", ContainSubstring("the store rejects the secret key"))))
}

var _ = describeEngines("A denial", onlyS3FS, func(engine v1alpha1.Engine) {
	It("is blamed on the secret if that is wrong, though the answer to a look-up does not say so", func() {
		p := newPod(engine)
		expectSecretBlamed(p, func(endpoint string) { p.source.S3.Endpoint = endpoint })
	})
})

// expectAppendRefused is for a mount whose keys may not copy parts, as s3fs does with what a large file already has.
func expectAppendRefused(p *pod) {
	GinkgoHelper()
	old := bytes.Repeat([]byte("old\n"), 6<<20)
	store.Put(p.bucket, "log", old)
	p.mount()
	said, err := p.try("echo new | dd of=log oflag=append conv=notrunc 2>&1")
	Expect(err).To(HaveOccurred())
	Expect(said + err.Error()).To(ContainSubstring("closing output file"))
	Eventually(p.notices).Should(ContainElement(HaveField("Message", ContainSubstring("the store denies access"))))
	Eventually(p.ask).Should(HaveField("Pending", BeZero()))
	Expect(p.object("log")()).To(WithTransform(md5sum, Equal(md5sum(old))))
}

var _ = describeEngines("An append to a large file", onlyS3FS, func(engine v1alpha1.Engine) {
	It("fails at its close, and leaves the file as it was, if the store denies the copy of a part", func() {
		p := newPod(engine)
		onRequest(behindProxy(p), isCopy, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
			testenv.WriteS3Error(w, http.StatusForbidden, "AccessDenied")
		})
		expectAppendRefused(p)
	})
})

// quotaSpecs takes what limits a bucket to 1 MiB.
func quotaSpecs(limit func(bucket string)) {
	for _, engine := range all {
		It("names a full quota under "+string(engine), func() {
			p, _ := examplePod(engine)
			limit(p.bucket)
			p.mount()
			_, _ = p.try("head -c 2M /dev/zero > file")
			Eventually(p.notices).Should(ContainElement(HaveField("Message", ContainSubstring("raise the quota"))))
		})
	}
}

func minioSpecs() {
	It("names object lock as what holds up a reclaim, which ends once the hold is lifted", func(ctx context.Context) {
		bucket := newName()
		Expect(store.Client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: &bucket, ObjectLockEnabledForBucket: new(true)})).NotTo(BeNil())
		pv := provisioned(newClaim(exampleClass(bucket, store)))
		key := class.LocationOf(pv).MountPrefix() + "held"
		store.Put(bucket, key, []byte("text"))
		hold := func(status types.ObjectLockLegalHoldStatus) {
			Expect(store.Client.PutObjectLegalHold(ctx, &s3.PutObjectLegalHoldInput{Bucket: &bucket, Key: &key, LegalHold: &types.ObjectLockLegalHold{Status: status}})).NotTo(BeNil())
		}
		hold(types.ObjectLockLegalHoldStatusOn)
		deleteClaim(pv)
		Eventually(whyKept).WithArguments(pv).Should(saying("under object lock", store.AccessKey))
		hold(types.ObjectLockLegalHoldStatusOff)
		awaitReclaim(pv)
	})
}

func garageSpecs() {
	// bucketID finds a bucket by its name for the key that made it.
	bucketID := func(bucket string) string {
		for line := range strings.Lines(garage.Admin("bucket", "list")) {
			if strings.Contains(line, bucket) {
				return strings.Fields(line)[0]
			}
		}
		Fail("Garage does not list the bucket " + bucket)
		return ""
	}
	quotaSpecs(func(bucket string) { garage.Admin("bucket", "set-quotas", bucketID(bucket), "--max-size", "1MiB") })

	It("names the right region to a claim and to each engine's mount", func() {
		const fix = "the mount option region=" + testenv.GarageRegion
		claim := newClaim(exampleClass(store.NewBucket(), store, func(source *storagev1.StorageClass) {
			source.MountOptions = withOption(source.MountOptions, "region", testenv.Region)
		}))
		Eventually(cluster.Events).WithArguments(claim).Should(ContainElement(saying(fix, store.AccessKey)))
		for _, engine := range all {
			Expect(newPod(engine).cause()).To(saying(fix, store.AccessKey))
		}
	})

	It("keeps a volume whose bucket a new key cannot see, and reclaims it once the bucket has an alias", func() {
		className := exampleClass("", store)
		pv := provisioned(newClaim(className))
		store.Put(pv.Name, class.DataPrefix+"file", []byte("text"))
		next := garage.NewKey()
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: names.DefaultNamespace, Name: className}}
		cluster.Edit(secret, func() {
			secret.Data = map[string][]byte{"key_id": []byte(next.AccessKey), "access_key": []byte(next.SecretKey)}
		})
		p := newPod(s3fs, "region="+testenv.GarageRegion)
		p.source.Attributes["bucketName"], p.credentials.Keys = pv.Name, &protocol.Keys{ID: next.AccessKey, Secret: next.SecretKey}
		Expect(p.cause()).To(saying("if other keys see it", next.AccessKey))
		deleteClaim(pv)
		Eventually(whyKept).WithArguments(pv).Should(saying("garage bucket alias", next.AccessKey))
		Expect(store.Get(pv.Name, class.DataPrefix+"file")).To(BeEquivalentTo("text"))

		By("following docs/stores.md")
		id := bucketID(pv.Name)
		garage.Admin("bucket", "alias", id, pv.Name)
		garage.Admin("bucket", "allow", "--read", "--write", "--owner", pv.Name, "--key", next.AccessKey)
		garage.Admin("bucket", "unalias", "--local", store.AccessKey, pv.Name)
		p.mount()
		// A change to the volume spares the wait for the next attempt.
		cluster.Edit(pv, func() { pv.Spec.MountOptions = append(pv.Spec.MountOptions, "debug") })
		awaitReclaim(pv)
		Expect(garage.Admin("bucket", "list")).NotTo(ContainSubstring(id))
	})
}

func cephSpecs() {
	quotaSpecs(func(bucket string) {
		ceph.Admin("quota", "set", "--quota-scope=bucket", "--bucket="+bucket, "--max-size=1M")
		ceph.Admin("quota", "enable", "--quota-scope=bucket", "--bucket="+bucket)
	})

	It("fails the close of an append to a large file under s3fs with a role's keys", func(ctx context.Context) {
		service := s3store.STS{Endpoint: store.Endpoint, Client: http.DefaultClient}
		keys, err := service.AssumeRole(ctx, aws.Credentials{AccessKeyID: store.AccessKey, SecretAccessKey: store.SecretKey}, ceph.NewRole("volumes"), "")
		Expect(err).NotTo(HaveOccurred())
		p := newPod(s3fs)
		p.credentials.Keys = &protocol.Keys{ID: keys.AccessKeyID, Secret: keys.SecretAccessKey, SessionToken: keys.SessionToken}
		expectAppendRefused(p)
		p.sh("echo -n small > file")
		Expect(p.object("file")()).To(BeEquivalentTo("small"))
	})

	It("has Mountpoint send a part again that is damaged on the way", func() {
		p := newPod(mountpoint)
		var damaged atomic.Bool
		unframed := func(r *http.Request) bool {
			return r.URL.Query().Has("partNumber") && r.Header.Get("X-Amz-Trailer") == ""
		}
		onRequest(behindProxy(p), unframed, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if !damaged.Swap(true) {
				_, _ = io.Copy(io.Discard, r.Body)
				r.Body = io.NopCloser(strings.NewReader("tExt"))
			}
			next.ServeHTTP(w, r)
		})
		p.mount()
		p.sh("echo -n text > file")
		Eventually(p.object("file")).Should(BeEquivalentTo("text"))
		Expect(damaged.Load()).To(BeTrue())
	})

	It("stores what Mountpoint writes without keys as it was written", func(ctx context.Context) {
		p := newPod(mountpoint, "no-sign-request")
		Expect(store.Client.PutBucketPolicy(ctx, &s3.PutBucketPolicyInput{Bucket: &p.bucket, Policy: new(fmt.Sprintf(
			`{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Principal":"*","Action":"s3:*","Resource":["arn:aws:s3:::%s","arn:aws:s3:::%[1]s/*"]}]}`, p.bucket,
		))})).NotTo(BeNil())
		p.mount()
		p.sh("echo -n text > file")
		Eventually(p.object("file")).Should(BeEquivalentTo("text"))
	})
}

var _ = describeEngines("Without checksums", []v1alpha1.Engine{mountpoint}, func(engine v1alpha1.Engine) {
	It("an empty file is lost, and the notice says why", func() {
		p := newPod(engine, "upload-checksums=off")
		p.mount()
		p.sh(": > empty")
		Eventually(p.notices).Should(notice(protocol.UploadFailed, "remove the mount option upload-checksums=off"))
	})
})
