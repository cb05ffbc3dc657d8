package sizelimit

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// scene is a limit of 100 bytes, and the controller's side of it. Its clock is synctest's.
type scene struct {
	*Limit
	Gomega
	asked    string
	refusals []string
}

func run(t *testing.T, name string, body func(*scene)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			s := &scene{Gomega: NewWithT(t)}
			s.Limit = New(Config{Ask: func(token string) { s.asked = token }, Refused: func(message string) { s.refusals = append(s.refusals, message) }})
			body(s)
		})
	})
}

func holding(bytes int64, answers string) v1alpha1.MountUsage {
	return v1alpha1.MountUsage{
		VolumeUsage: v1alpha1.VolumeUsage{Capacity: 100, Bytes: bytes, Full: bytes > 100}, Allowance: max(100-bytes, 1), Answers: answers,
	}
}

func (s *scene) answer(bytes int64) { s.Update(holding(bytes, s.asked)) }

// begin starts a file, and returns once that has its verdict or waits for one.
func (s *scene) begin() <-chan bool {
	verdict := make(chan bool, 1)
	go func() { verdict <- s.Admit(context.Background()) }()
	synctest.Wait()
	return verdict
}

func TestAdmit(t *testing.T) {
	run(t, "a new mount does not go by an old count", func(s *scene) {
		s.Update(holding(0, "an earlier mount's"))
		file := s.begin()
		s.Expect(file).NotTo(Receive())
		s.answer(101)
		s.Expect(<-file).To(BeFalse())
		s.Expect(s.refusals).To(ConsistOf(HaveSuffix("delete files, or expand the claim")))
	})
	run(t, "files within the allowance do not wait", func(s *scene) {
		s.answer(0)
		s.Stored(50)
		s.Expect(s.asked).To(BeEmpty())
		s.Stored(50)
		s.Expect(s.asked).NotTo(BeEmpty())
		s.Expect(s.begin()).To(Receive(BeTrue()))
	})
	run(t, "a count covers only what was stored before the question", func(s *scene) {
		s.answer(0)
		s.Stored(60)
		s.Stored(60)
		file := s.begin()
		s.answer(60)
		synctest.Wait()
		s.Expect(file).NotTo(Receive())
		s.answer(120)
		s.Expect(<-file).To(BeFalse())
	})
	run(t, "overwriting never fills a volume", func(s *scene) {
		for range 10 {
			file := s.begin()
			s.answer(90)
			s.Expect(<-file).To(BeTrue())
			s.Stored(90)
		}
	})
	run(t, "a full volume refuses at once, but waits for a count after a delete", func(s *scene) {
		s.answer(101)
		s.Expect(s.begin()).To(Receive(BeFalse()))
		s.Deleted()
		file := s.begin()
		s.answer(100)
		s.Expect(<-file).To(BeTrue())
	})
	run(t, "a failed count blocks nobody", func(s *scene) {
		s.answer(101)
		s.Update(v1alpha1.MountUsage{VolumeUsage: v1alpha1.VolumeUsage{Capacity: 100, Bytes: 101, Problem: "denied"}, Allowance: 1})
		s.Stored(1000)
		s.Expect(s.begin()).To(Receive(BeTrue()))
		s.Expect(s.Grow(1000)).To(BeTrue())
	})
	run(t, "an absent controller delays files once", func(s *scene) {
		began := time.Now()
		for range 3 {
			s.Expect(<-s.begin()).To(BeTrue())
			s.Stored(1000)
		}
		s.Expect(time.Since(began)).To(Equal(patience))
	})
	run(t, "an absent controller does not keep a volume full", func(s *scene) {
		s.answer(101)
		time.Sleep(time.Hour)
		s.Expect(<-s.begin()).To(BeFalse())
		time.Sleep(failAfter + time.Second)
		s.Expect(<-s.begin()).To(BeTrue())
		s.answer(101)
		s.Expect(<-s.begin()).To(BeFalse())
	})
}

func TestGrow(t *testing.T) {
	run(t, "open files stop at twice the capacity", func(s *scene) {
		s.answer(100)
		s.Expect([]bool{s.Grow(60), s.Grow(40), s.Grow(1)}).To(Equal([]bool{true, true, false}))
		s.Grown(100)
		s.answer(170)
		s.Expect([]bool{s.Grow(31), s.Grow(30)}).To(Equal([]bool{false, true}))
	})
}
