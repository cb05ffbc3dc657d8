package engines

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	mountpointdriver "github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine/mountpoint"
	rclonedriver "github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine/rclone"
	s3fsdriver "github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine/s3fs"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const asUser = "setpriv --reuid=1001 --regid=1001 "

var _ = describeEngines("A mount", all, func(engine v1alpha1.Engine) {
	It("serves a prefix whose text looks like syntax, and only that prefix", func() {
		const prefix = `my logs/day=7,x:"y" --debug $HOME é/`
		p := newPod(engine, "prefix "+prefix)
		store.Put(p.bucket, prefix+"in", []byte("inside"))
		store.Put(p.bucket, "out", []byte("outside"))
		p.mount()
		Expect(p.sh("ls; cat in; mkdir dir; echo -n new > 'dir/a+b %20é'")).To(Equal("in\ninside"))
		Eventually(p.object(prefix + "dir/a+b %20é")).Should(BeEquivalentTo("new"))
		Expect(p.statfs()).To(Succeed())
		Expect(p.notices()).To(BeEmpty())
	})

	It("tells of an empty prefix on a static volume only", func() {
		provisioned := newPod(engine, "prefix=nothing")
		provisioned.source.Provisioned = true
		provisioned.mount()
		static := newPod(engine, "prefix=nothing")
		static.mount()
		Eventually(static.notices).Should(notice(protocol.EmptyPrefix, `"nothing/"`))
		Expect(provisioned.notices()).To(BeEmpty())
	})

	It("tells of an engine whose release it is not tested with", func() {
		program := volume.Traits(engine).Program
		versions := map[v1alpha1.Engine][]string{mountpoint: mountpointdriver.Driver.Versions, s3fs: s3fsdriver.Driver.Versions, rclone: rclonedriver.Driver.Versions}[engine]
		tested := versions[0]
		versions[0] = "0.1"
		defer func() { versions[0] = tested }()
		p := newPod(engine)
		p.mount()
		Eventually(p.notices).Should(notice(protocol.UnknownVersion, program+` "`+tested+"."))
	})

	It("admits other users by fsGroup, and otherwise not", func() {
		p := newPod(engine)
		p.mount()
		Expect(p.try(asUser + "--clear-groups ls")).Error().To(MatchError(ContainSubstring("Permission denied")))
		p.source.FSGroup = new(int64(1000680000))
		p.mount()
		Expect(p.sh(asUser + "--groups=1000680000 sh -c 'umask 7; echo x > file; stat -c %g:%a . file'")).To(Equal("1000680000:770\n1000680000:660"))
	})

	It("shows other writers' files soon, without disturbing a nested mount or a working directory", func() {
		p := newPod(engine)
		store.Put(p.bucket, "a/stored/file", []byte("x"))
		store.Put(p.bucket, "work/file", []byte("x"))
		p.mount()
		p.sh("mkdir a/empty; mount -t tmpfs nested a/empty; mount -t tmpfs nested a/stored; ls . a work")
		store.Put(p.bucket, "top", []byte("x"))
		store.Put(p.bucket, "work/new", []byte("x"))
		Expect(p.sh(`cd work; sleep 4; ls "$0" . "$0/work" >/dev/null; /bin/pwd; cat "$0/top" new; stat -fc %T "$0"/a/{empty,stored}`)).
			To(Equal(p.dir + "/work\nxxtmpfs\ntmpfs"))
	})

	It("reports a crash, frees the connection and serves the next", func() {
		p := newPod(engine)
		store.Put(p.bucket, "file", []byte("text"))
		p.mount()
		p.terminate()
		p.signal(unix.SIGKILL)
		Eventually(p.state).Should(And(HaveField("Phase", protocol.Exited), HaveField("Exit.Cause", ContainSubstring("SIGKILL"))))
		Expect(p.statfs()).To(MatchError(unix.ENOTCONN))
		p.mount()
		Expect(p.sh("cat file")).To(Equal("text"))
	})

	It("takes an exit after an unmount for an exit, though its code is 0", func() {
		p := newPod(engine)
		p.mount()
		Expect(p.statfs()).To(Succeed())
		Expect(unix.Unmount(p.dir, unix.MNT_DETACH)).To(Succeed())
		Eventually(p.state).Should(HaveField("Phase", protocol.Exited))
		Expect(p.ended).NotTo(BeClosed())
	})

	It("names the cause of a failed start, and starts once it is fixed", func() {
		p := newPod(engine)
		p.source.Attributes["bucketName"] = "no-such-bucket"
		Expect(p.cause()).To(And(ContainSubstring("does not exist"), HaveSuffix("correct the attribute bucketName")))

		p.source.Attributes["bucketName"], p.credentials.Keys.Secret = p.bucket, "wrong-secret-key"
		p.credentials.Description += " with wrong-secret-key"
		const fix = "correct the keys of Secret test/keys with [redacted]"
		Expect(p.cause()).To(And(ContainSubstring("SignatureDoesNotMatch"), HaveSuffix(fix)))
		Expect(p.state().Exit.Fix).To(Equal(fix))

		p.credentials.Keys.Secret, p.source.MountOptions = store.SecretKey, append(p.source.MountOptions, "no-such-option=1")
		Expect(p.cause()).To(ContainSubstring("no-such-option"))

		secure := testenv.StartProxy("127.0.0.1", store.Endpoint, testenv.WithTLS())
		p.source.MountOptions, p.source.S3.Endpoint = p.source.MountOptions[:2], secure.URL
		Expect(p.cause()).To(And(ContainSubstring("is not trusted"), ContainSubstring("spec.s3.caBundle")))

		p.credentials.CA = string(secure.CA)
		secure.Cut()
		Expect(p.cause()).To(ContainSubstring(secure.URL + " is unreachable"))

		secure.Restore()
		p.mount()
		p.sh("head -c 20M /dev/zero > big")
		Eventually(p.object("big")).Should(HaveLen(20 << 20))
	})
})

var _ = describeEngines("A mount", []v1alpha1.Engine{mountpoint}, func(engine v1alpha1.Engine) {
	It("goes on serving after SIGTERM, and reports the end of its workers", func() {
		p := newPod(engine)
		p.mount()
		p.sh("ls")
		p.signal(unix.SIGTERM)
		Consistently(p.state, 500*time.Millisecond).Should(HaveField("Phase", protocol.Serving))
		p.sh("echo -n text > file")
		Expect(p.object("file")()).To(BeEquivalentTo("text"))
		Expect(unix.Unmount(p.dir, unix.MNT_DETACH)).To(Succeed())
		Eventually(p.state).Should(HaveField("Phase", protocol.Exited))
	})

	DescribeTable("explains a refusal once, naming the file apart from the message", func(allowed bool, script, advice string) {
		p := newPod(engine)
		if !allowed {
			p.source.MountOptions = nil
		}
		store.Put(p.bucket, "private", []byte("old"))
		store.Put(p.bucket, "private.d/file", []byte("old"))
		p.mount()
		for range 2 {
			Expect(p.try(script)).Error().To(HaveOccurred())
		}
		Eventually(p.notices).Should(notice(protocol.Refused, advice))
		Expect(p.notices()).To(ConsistOf(HaveField("Message", Not(ContainSubstring("private")))))
		Expect(p.object("private")()).To(BeEquivalentTo("old"))
	},
		Entry("overwrite", false, "echo new > private", "allow-overwrite"),
		Entry("delete", false, "rm private", "allow-delete"),
		Entry("append", true, "echo new >> private", "an append"),
		Entry("random write", true, "dd if=/dev/zero of=private.$$ bs=1 seek=5 count=1", "a random write"),
		Entry("rename", true, "mv private private.new", `renameByCopy: "true"`),
		Entry("directory rename", true, "mv private.d private.e", "cannot rename directories"),
		Entry("chmod", true, "chmod 600 private", "a chown, chmod"),
		Entry("chown of the whole volume", true, "chown -R 1000 .", "fsGroup or the mount options uid and gid"),
		Entry("chown of its root", true, "chown 1000 .", "a chown"),
		Entry("link", true, "ln -s private private.link", "a symbolic link"),
		Entry("hard link", true, "ln private private.link", "a hard link"),
	)
})
