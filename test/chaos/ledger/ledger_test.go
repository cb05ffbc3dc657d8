package ledger

import (
	"errors"
	"io"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/test/workload/data"
)

func TestLedger(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "chaos ledger")
}

var _ = Describe("a schedule", func() {
	round := func(seed uint64) (steps []Step) {
		next := Schedule(seed)
		for range deck {
			steps = append(steps, next())
		}
		return steps
	}

	It("depends on its seed alone, and has every action in each round", func() {
		steps := round(1)
		Expect(round(1)).To(Equal(steps))
		Expect(round(2)).NotTo(Equal(steps))
		for _, action := range deck {
			Expect(steps).To(ContainElement(HaveField("Action", action)))
		}
	})
})

var _ = Describe("the checker", func() {
	const acks = `{"ack":"synced","size":100,"synced":true}` + "\nfailing: input/output error\n" + `{"ack":"closed","size":0}` + "\n"
	at := func(minute int) time.Time { return time.Date(2030, 1, 1, 0, minute, 0, 0, time.UTC) }
	ended := acks + data.End + at(20).Format(time.RFC3339Nano) + "\n"

	DescribeTable("judges a promised file", func(damage func([]byte) ([]byte, error), verdict OmegaMatcher) {
		writer := Writer{Pod: "pod", Bucket: "bucket", Prefix: "prefix/", Log: acks}
		promised, problems := Verify(v1alpha1.EngineMountpoint, []Writer{writer}, func(bucket, key string) ([]byte, error) {
			Expect(bucket + "/" + key).To(Equal("bucket/prefix/synced"))
			content, err := io.ReadAll(data.Content("synced", 100))
			Expect(err).NotTo(HaveOccurred())
			return damage(content)
		})
		Expect(promised).To(Equal(1))
		Expect(problems).To(verdict)
	},
		Entry("whole", func(b []byte) ([]byte, error) { return b, nil }, BeEmpty()),
		Entry("missing", func([]byte) ([]byte, error) { return nil, errors.New("NoSuchKey") }, ConsistOf(ContainSubstring("NoSuchKey"))),
		Entry("cut short", func(b []byte) ([]byte, error) { return b[:50], nil }, ConsistOf(ContainSubstring("50 bytes"))),
		Entry("with one bit changed", func(b []byte) ([]byte, error) { b[99] ^= 1; return b, nil }, ConsistOf(ContainSubstring("wrong content"))),
	)

	DescribeTable("counts what an engine has promised", func(engine v1alpha1.Engine, log string, losses []Loss, files int) {
		Expect(Writer{Created: at(10), Log: log, Losses: losses}.Promised(engine)).To(HaveLen(files))
	},
		Entry("Mountpoint, whatever became of the mount pod", v1alpha1.EngineMountpoint, acks, []Loss{{at(0), at(15)}}, 1),
		Entry("rclone, after a clean end", v1alpha1.EngineRclone, ended, nil, 2),
		Entry("rclone, without one", v1alpha1.EngineRclone, acks, nil, 0),
		Entry("rclone, on a mount pod that was lost later", v1alpha1.EngineRclone, ended, []Loss{{at(0), at(30)}}, 0),
		Entry("rclone, when other mount pods were lost", v1alpha1.EngineRclone, ended, []Loss{{at(0), at(5)}, {at(25), at(30)}}, 2),
	)
})
