package engines

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// answerCounts plays the controller and the plugin: it lists the bucket whenever the mounter asks.
func (p *pod) answerCounts(capacity *atomic.Int64) {
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan struct{})
	DeferCleanup(func() {
		stop()
		<-done
	})
	go func() {
		defer GinkgoRecover()
		defer close(done)
		for last := (v1alpha1.MountUsage{}); ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			usage := v1alpha1.MountUsage{Answers: p.state().Recount, VolumeUsage: v1alpha1.VolumeUsage{Capacity: capacity.Load()}}
			if (usage.Answers == "" || usage.Answers == last.Answers) && usage.Capacity == last.Capacity {
				continue
			}
			listing, err := store.Client.ListObjectsV2(context.Background(), &s3.ListObjectsV2Input{Bucket: &p.bucket})
			Expect(err).NotTo(HaveOccurred())
			for _, object := range listing.Contents {
				usage.Bytes += *object.Size
			}
			usage.Full, usage.Allowance = usage.Bytes > usage.Capacity, max(usage.Capacity-usage.Bytes, 1)
			Expect(p.conn.SendRequest(protocol.Request{Size: &usage}, nil)).To(Succeed())
			last = usage
		}
	}()
}

var _ = describeEngines("A volume with enforceSize", []v1alpha1.Engine{mountpoint, s3fs}, func(engine v1alpha1.Engine) {
	const writeMiB = "dd if=/dev/zero bs=1M count=1 conv=fsync of="
	refusal := MatchError(ContainSubstring(map[v1alpha1.Engine]string{mountpoint: "Input/output error", s3fs: "Disk quota exceeded"}[engine]))
	var (
		p        *pod
		capacity atomic.Int64
	)
	BeforeEach(func() {
		p = newPod(engine, "prefix=v/")
		for _, name := range []string{"enforceSize", "renameByCopy", "defaultMountOptions"} {
			p.source.Attributes[name] = "true"
		}
		p.source.Provisioned = true
		capacity.Store(2 * mib)
		p.mount()
		p.answerCounts(&capacity)
	})
	fill := func() {
		GinkgoHelper()
		Expect(p.asUser("for name in a b c; do " + writeMiB + "$name; done")).Error().NotTo(HaveOccurred())
		Expect(p.asUser(writeMiB + "d")).Error().To(refusal)
	}
	files := func() (names []string) {
		for _, key := range store.List(p.bucket, "v/") {
			if !strings.HasSuffix(key, "/") {
				names = append(names, strings.TrimPrefix(key, "v/"))
			}
		}
		return names
	}

	It("refuses the first file after its capacity, keeps its objects, and takes writes after a delete or an expansion", func() {
		fill()
		Eventually(p.notices).Should(notice(protocol.Refused, "the volume is full, as it holds 3.0 MiB and its capacity is 2.0 MiB"))
		Expect(p.asUser("echo new >a")).Error().To(refusal)
		Expect(p.asUser("echo new | cat >e")).Error().To(refusal)
		Expect(p.asUser("mkdir dir; mv c dir/c; cat b dir/c | wc -c")).To(Equal("2097152"))
		Expect(files()).To(ConsistOf("a", "b", "dir/c"))
		Expect(p.object("v/a")()).To(HaveLen(mib))

		Expect(p.asUser("rm b; " + writeMiB + "f")).Error().NotTo(HaveOccurred())
		Expect(p.asUser(writeMiB + "g")).Error().To(refusal)
		capacity.Store(4 * mib)
		Eventually(p.asUser).WithArguments(writeMiB + "g").ShouldNot(BeEmpty())
		Expect(files()).To(ConsistOf("a", "dir/c", "f", "g"))
		Expect(p.notices()).To(HaveEach(HaveField("Message", ContainSubstring("the volume is full"))))
	})

	It("is not filled by overwriting, or by files that are deleted again", func() {
		Expect(p.asUser("for i in 1 2 3 4; do " + writeMiB + "same; " + writeMiB + "tmp$i; rm tmp$i; done")).Error().NotTo(HaveOccurred())
		Expect(p.notices()).To(BeEmpty())
	})

	It("stores a file that was begun before the volume filled", func() {
		writer := p.userScript("exec dd bs=1 of=open")
		input, err := writer.StdinPipe()
		Expect(err).NotTo(HaveOccurred())
		Expect(writer.Start()).To(Succeed())
		DeferCleanup(func() { _ = input.Close() })
		Expect(io.WriteString(input, "first\n")).Error().NotTo(HaveOccurred())
		Eventually(p.asUser).WithArguments("stat -c %s open").Should(Equal("6"))
		fill()
		Expect(io.WriteString(input, "last\n")).Error().NotTo(HaveOccurred())
		Expect(errors.Join(input.Close(), writer.Wait())).To(Succeed())
		Eventually(p.object("v/open")).Should(BeEquivalentTo("first\nlast\n"))
	})

	if engine == mountpoint {
		It("stores an empty file whose close has succeeded, but empties no object", func() {
			fill()
			Expect(p.asUser(`: >"$1"; : >a`, "done [1] & more")).Error().NotTo(HaveOccurred())
			Eventually(files).Should(ContainElement("done [1] & more"))
			Eventually(p.notices).Should(notice(protocol.Refused, "a file was not emptied"))
			Expect(p.object("v/a")()).To(HaveLen(mib))
			Expect(p.notices()).NotTo(ContainElement(HaveField("Kind", protocol.UploadFailed)))
		})

		It("does not bring an empty file back after its removal", func() {
			fill()
			// Mountpoint refuses a removal that overtakes the release.
			locker := p.userScript("exec 7>lock; read -r; exec 7>&-; until rm -f lock; do :; done; : >last")
			input, err := locker.StdinPipe()
			Expect(err).NotTo(HaveOccurred())
			Expect(locker.Start()).To(Succeed())
			DeferCleanup(func() { _ = input.Close() })
			Eventually(p.log).Should(gbytes.Say("v%2Flock"))
			Expect(io.WriteString(input, "\n")).Error().NotTo(HaveOccurred())
			Expect(locker.Wait()).To(Succeed())
			Eventually(files).Should(ContainElement("last"))
			Expect(files()).To(ConsistOf("a", "b", "c", "last"))
		})

		It("stores an empty file that is opened again before its release", func() {
			fill()
			// The shell closes a copy of the descriptor, and keeps this one.
			Expect(p.asUser("exec 7>marker; cat marker || true")).Error().NotTo(HaveOccurred())
			Eventually(files).Should(ContainElement("marker"))
		})
		return
	}

	It("takes other files while one that it has stopped stays open", func() {
		Expect(p.asUser("exec 3>runaway; ! dd if=/dev/zero bs=1M count=50 >&3 || exit 1; " + writeMiB + "other")).Error().NotTo(HaveOccurred())
		Expect(p.object("v/other")()).To(HaveLen(mib))
	})

	It("refuses appends, truncations and links when it is full, but no change of attributes", func() {
		fill()
		for _, script := range []string{"echo more >>a", "truncate -s 5M a", "ln -s a link"} {
			Expect(p.asUser(script)).Error().To(refusal, script)
		}
		Expect(p.asUser("chmod 600 a; touch a; mkdir dir; mv b dir; mv dir moved; rm -r moved")).Error().NotTo(HaveOccurred())
		Expect(files()).To(ConsistOf("a", "c"))
		Expect(p.object("v/a")()).To(HaveLen(mib))
	})

	It("stops a file that could never fit, and keeps the object as it was", func() {
		Expect(p.asUser("echo old >log; dd if=/dev/zero bs=1M count=50 oflag=append conv=notrunc of=log")).Error().To(refusal)
		Expect(p.asUser("truncate -s 1G log")).Error().To(refusal)
		Eventually(p.notices).Should(notice(protocol.Refused, "far over its capacity"))
		Expect(p.object("v/log")()).To(BeEquivalentTo("old\n"))
		Eventually(p.asUser).WithArguments("echo new >>log; cat log").Should(Equal("old\nnew"))
	})
})
