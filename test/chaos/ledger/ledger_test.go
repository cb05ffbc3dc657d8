package ledger

import (
	"encoding/json"
	"io"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/test/workload/data"
)

func TestLedger(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "chaos ledger")
}

var _ = Describe("a schedule", func() {
	round := func(seed uint64) (steps []Step) {
		next := Schedule(seed)
		for range len(fixedPairs) + len(deck)/2 {
			steps = append(steps, next())
		}
		return steps
	}

	It("depends on its seed alone, and has every action and fixed pair in each round", func() {
		steps := round(1)
		Expect(round(1)).To(Equal(steps))
		Expect(round(2)).NotTo(Equal(steps))
		for _, action := range deck {
			Expect(steps).To(ContainElement(HaveField("Actions", ContainElement(action))))
		}
		for _, pair := range fixedPairs {
			Expect(steps).To(ContainElement(HaveField("Actions", pair)))
		}
		for _, outage := range []Outage{NoOutage, CutS3, RefuseUploads} {
			Expect(steps).To(ContainElement(HaveField("Outage", outage)))
		}
	})
})

var _ = Describe("the checker", func() {
	type objects map[string]string
	at := func(minute int) time.Time { return time.Date(2030, 1, 1, 0, minute, 0, 0, time.UTC) }
	tried := func(edit data.Edit) data.Edit { edit.Ended = time.Time{}; return edit }
	line := func(n int) data.Edit {
		return data.Edit{Verb: data.Append, Name: "log", Line: n, Began: at(10 + n), Ended: at(10 + n)}
	}
	write := data.Edit{Verb: data.Write, Name: "a", Size: 100, Began: at(10), Ended: at(10)}
	rename := data.Edit{Verb: data.Rename, Name: "a", To: "b", Began: at(11), Ended: at(11)}
	remove := data.Edit{Verb: data.Delete, Name: "a", Began: at(11), Ended: at(11)}
	bytes, _ := io.ReadAll(data.Content("a", 100)) // It reads from memory.
	whole := string(bytes)

	// verify passes the edits through a log, as a pod would write it.
	verify := func(store objects, losses []Loss, edits ...data.Edit) Verdict {
		var log strings.Builder
		for _, edit := range edits {
			Expect(json.NewEncoder(&log).Encode(tried(edit))).To(Succeed())
			log.WriteString("failing: input/output error\n")
			Expect(json.NewEncoder(&log).Encode(edit)).To(Succeed())
		}
		writer := Writer{Pod: "pod", Bucket: "bucket", Prefix: "prefix/", Edits: data.ParseEdits(log.String()), Losses: losses}
		Expect(writer.Edits).To(Equal(edits))
		return Verify([]Writer{writer}, func(bucket, key string) ([]byte, bool) {
			content, found := store[strings.TrimPrefix(bucket+"/"+key, "bucket/prefix/")]
			return []byte(content), found
		})
	}

	DescribeTable("accepts", func(store objects, edits ...data.Edit) {
		Expect(verify(store, nil, edits...)).To(And(HaveField("Problems", BeEmpty()), HaveField("Excused", BeEmpty())))
	},
		Entry("a whole file", objects{"a": whole}, write),
		Entry("a part of a file whose write failed", objects{"a": whole[:50]}, tried(write)),
		Entry("a renamed file", objects{"b": whole}, write, rename),
		Entry("a failed rename that had its effect", objects{"b": whole}, write, tried(rename)),
		Entry("a failed rename that had none", objects{"a": whole}, write, tried(rename)),
		Entry("a deleted file", objects{}, write, remove),
		Entry("a failed delete that had its effect", objects{}, write, tried(remove)),
		Entry("a failed delete that had none", objects{"a": whole}, write, tried(remove)),
		Entry("a log with one of two failed appends", objects{"log": "line 1\nline 3\nline 4\n"}, line(1), tried(line(2)), tried(line(3)), line(4)),
	)

	DescribeTable("notices", func(problem string, store objects, edits ...data.Edit) {
		Expect(verify(store, nil, edits...).Problems).To(ContainElement(ContainSubstring(problem)))
	},
		Entry("a missing file", "a: the file is missing", objects{}, write),
		Entry("a file that is cut short", "50 bytes", objects{"a": whole[:50]}, write),
		Entry("a changed file", "wrong content", objects{"a": whole[1:] + "x"}, write),
		Entry("a renamed file under its old name alone", "b: the file is missing", objects{"a": whole}, write, rename),
		Entry("a file that a failed rename has lost", "a: the file is missing", objects{}, write, tried(rename)),
		Entry("a deleted file that is back", "the deleted file is there", objects{"a": whole}, write, remove),
		Entry("a lost line", "line 2 is missing", objects{"log": "line 1\nline 3\n"}, line(1), line(2), line(3)),
		Entry("a missing log", "line 1 is missing", objects{}, line(1)),
		Entry("a doubled line", "not appended there", objects{"log": "line 1\nline 1\n"}, line(1)),
		Entry("lines out of order", "not appended there", objects{"log": "line 2\nline 1\n"}, line(1), line(2)),
	)

	DescribeTable("excuses a missing file only by a destroyed mount pod", func(loss Loss, verdict OmegaMatcher) {
		Expect(verify(objects{}, []Loss{loss}, write)).To(verdict)
	},
		Entry("that had it, and was reported", Loss{"m", at(0), at(15)}, And(HaveField("Problems", BeEmpty()), HaveField("Excused", HaveLen(1)))),
		Entry("not by one that no status reports", Loss{Pod: "m", Created: at(0)}, HaveField("Problems", ConsistOf(ContainSubstring("no status reports")))),
		Entry("not by an earlier one", Loss{"m", at(0), at(5)}, HaveField("Problems", HaveLen(1))),
		Entry("not by a later one", Loss{"m", at(12), at(15)}, HaveField("Problems", HaveLen(1))),
	)

	It("lets a renamed file have only its old name if the driver has reported that, but not be missing", func() {
		problems := func(crossed bool, store Store) []string {
			return Verify([]Writer{{Edits: []data.Edit{write, rename}, Crossed: map[string]bool{"a": crossed}}}, store).Problems
		}
		oldName := func(_, key string) ([]byte, bool) { return bytes, key == "a" }
		Expect(problems(true, oldName)).To(BeEmpty())
		Expect(problems(false, oldName)).To(HaveLen(1))
		Expect(problems(true, func(string, string) ([]byte, bool) { return nil, false })).To(HaveLen(1))
	})

	It("excuses a deleted file that is there by no loss, but by an upload that the delete interrupted", func() {
		Expect(verify(objects{"a": whole}, []Loss{{"m", at(0), at(15)}}, write, remove).Problems).To(HaveLen(1))
		writer := Writer{Edits: []data.Edit{write, remove}, Interrupted: map[string]bool{"a": true}}
		Expect(Verify([]Writer{writer}, func(string, string) ([]byte, bool) { return bytes, true })).
			To(And(HaveField("Problems", BeEmpty()), HaveField("Stayed", HaveLen(1))))
	})
})
