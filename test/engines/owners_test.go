package engines

import (
	"context"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// onEachStore declares specs for SeaweedFS, which keeps no metadata on a directory, and for MinIO, which does.
func onEachStore(body func()) {
	Context("with SeaweedFS", body)
	Context("with MinIO", Ordered, ContinueOnFailure, func() {
		BeforeAll(func() {
			DeferCleanup(func(plain *testenv.S3) { store = plain }, store)
			store = testenv.StartEncryptingS3()
		})
		body()
	})
}

var _ = describeEngines("Owners and modes", onlyS3FS, func(engine v1alpha1.Engine) {
	as := func(uid, script string) string {
		return "setpriv --reuid=" + uid + " --regid=0 --groups=1000680000 bash -euc '" + script + "'"
	}

	onEachStore(func() {
		for _, prefix := range []string{"", "team/"} {
			for access, grant := range map[string]func(*pod){
				"the default options": func(p *pod) { p.source.Attributes["defaultMountOptions"] = "true" },
				"fsGroup":             func(p *pod) { p.source.FSGroup = new(int64(1000680000)) },
			} {
				It("let any uid use its own and other tools' objects, by "+access+", with prefix '"+prefix+"'", func() {
					p := newPod(engine)
					p.source.Attributes["bucketName"] = "s3://" + p.bucket + "/" + prefix
					grant(p)
					store.Put(p.bucket, prefix+"data/deep/plain", []byte("plain"))
					store.Put(p.bucket, prefix+"data/empty", nil)
					Expect(store.Client.PutObject(context.Background(), &s3.PutObjectInput{
						Bucket: &p.bucket, Key: new(prefix + "data/octal"), Body: strings.NewReader("octal"), Metadata: map[string]string{"mode": "100644"},
					})).Error().NotTo(HaveOccurred())
					p.mount()
					Expect(p.sh(as("1000680001", "cat data/deep/plain data/empty data/octal; echo -n more >> data/deep/plain; echo > data/deep/new; mv data moved\n"+
						"mkdir -p own/empty; chmod 700 own/empty; touch -d @1000 own/empty; echo > own/run; chmod 500 own/run; ln -s run own/link"))).To(Equal("plainoctal"))
					p.mount()
					Expect(p.sh(as("1000680001", "stat -c %u:%a:%Y own/empty; stat -c %u:%a own/run; readlink own/link; ls . moved; cat moved/deep/plain"))).
						To(Equal("1000680001:700:1000\n1000680001:500\nrun\n.:\nmoved\nown\n\nmoved:\ndeep\nempty\noctal\nplainmore"))
					Expect(p.try(as("1000680002", "cat own/run"))).Error().To(MatchError(ContainSubstring("Permission denied")))
					Expect(p.notices()).To(Or(BeEmpty(), HaveEach(HaveField("Kind", protocol.EmptyPrefix))))
				})
			}
		}

		It("let fsGroup's other users write what one has made", func() {
			p := newPod(engine)
			p.source.FSGroup = new(int64(1000680000))
			p.mount()
			p.sh(as("1001", "mkdir dir; echo -n one > dir/log"))
			p.mount()
			p.sh(as("1002", "echo -n two >> dir/log; echo -n new > dir/new"))
			Expect(p.stored()).To(Equal(map[string]string{"dir/log": "onetwo", "dir/new": "new"}))
		})

		It("follow root's chown -R, of the volume's root too", func() {
			p := newPod(engine, "prefix=team", "allow-other")
			store.Put(p.bucket, "team/dir/file", []byte("text"))
			p.mount()
			Expect(p.try(as("1001", "touch new"))).Error().To(MatchError(ContainSubstring("Permission denied")))
			p.sh("touch .keep; chown -R 1001 .")
			p.mount()
			Expect(p.sh(as("1001", "touch new dir/new; chmod 600 dir/file; stat -c %u . .keep dir dir/file; cat dir/file"))).To(Equal("1001\n1001\n1001\n1001\ntext"))
		})
	})

	It("give the volume's uid what root makes, as the kubelet does a subPath", func() {
		p := newPod(engine, "uid=1001", "allow-other")
		p.mount()
		p.sh("mkdir -m 755 sub")
		p.sh(as("1001", "echo -n text > sub/file"))
		Expect(p.object("sub/file")()).To(BeEquivalentTo("text"))
	})

	It("leave the engine without a key to the store", func() {
		p := newPod(engine)
		p.mount()
		Expect(os.ReadFile("/proc/" + p.enginePid() + "/environ")).To(And(ContainSubstring("AWS_ACCESS_KEY_ID"),
			Not(ContainSubstring(store.AccessKey)), Not(ContainSubstring(store.SecretKey)), Not(ContainSubstring("AWS_CONTAINER"))))
	})

	It("name a hard link as the call that is refused", func() {
		p := newPod(engine)
		p.mount()
		Expect(p.try("echo > file; ln file link")).Error().To(MatchError(ContainSubstring("not supported")))
		Eventually(p.notices).Should(notice(protocol.Refused, "a call to link"))
	})
})
