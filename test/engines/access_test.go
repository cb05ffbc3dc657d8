package engines

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

var _ = describeEngines("A volume with the default options", all, func(engine v1alpha1.Engine) {
	It("is writable by any user, beside an option of its own", func() {
		p := newPod(engine)
		p.source.MountOptions, p.source.Attributes["defaultMountOptions"] = []string{"region=us-east-1"}, "true"
		p.mount()
		Expect(p.asUser("mkdir d; echo -n one >d/kept; echo -n two >d/kept; echo -n text >d/gone")).To(BeEmpty())
		p.stored()
		Expect(p.asUser("rm d/gone; test ! -x d/kept")).To(BeEmpty())
		Expect(p.stored()).To(Equal(map[string]string{"d/kept": "two"}))
	})
})

var _ = describeEngines("A user who does not own the files", []v1alpha1.Engine{rclone}, func(engine v1alpha1.Engine) {
	const copyWithAttributes = "tar -C /etc -c passwd | tar -x; cp --preserve=timestamps passwd copy; chmod 600 copy; touch -d 2001-01-01 copy"

	It("copies them with their modes and times, if the volume is open to all", func() {
		p := newPod(engine)
		p.source.Attributes["defaultMountOptions"] = "true"
		p.mount()
		Expect(p.asUser(copyWithAttributes)).To(BeEmpty())
		Expect(p.stored()).To(And(HaveKey("passwd"), HaveKey("copy")))
	})

	It("is still held to narrower modes", func() {
		p := newPod(engine, "allow-other", "dir-mode=777", "file-mode=644")
		store.Put(p.bucket, "file", []byte("text"))
		p.mount()
		Expect(p.asUser("echo new >file")).Error().To(MatchError(ContainSubstring("Permission denied")))
	})
})

var _ = describeEngines("A user who does not own the files", []v1alpha1.Engine{mountpoint}, func(v1alpha1.Engine) {
	It("sets the mode of a temporary file under renameByCopy, and is told why a stored one refuses", func() {
		p := newRenamingPod()
		p.mount()
		Expect(p.asUser(`perl -e 'open F, ">", "tmp" and chmod 0644, \*F and print F "text" and close F or die $!'; mv tmp file`)).To(BeEmpty())
		Expect(p.asUser("chmod 600 file")).Error().To(HaveOccurred())
		Eventually(p.notices).Should(notice(protocol.Refused, "engine: s3fs"))
	})
})
