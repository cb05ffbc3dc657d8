package certs

import (
	"flag"
	"maps"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"
)

func TestCerts(t *testing.T) {
	RegisterFailHandler(Fail)
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "30", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	RunSpecs(t, "Certificates")
}

var _ = Describe("Renew", func() {
	const name = "webhook.ns.svc"
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

	It("changes nothing before it is due, and through 20 years never opens a gap in trust", func() {
		data, due, err := Renew(nil, name, start)
		Expect(err).NotTo(HaveOccurred())
		cas := map[string]bool{}
		for now := due; now.Before(start.AddDate(20, 0, 0)); now = due {
			early, _, err := Renew(data, name, now.Add(-time.Second))
			Expect(err).NotTo(HaveOccurred())
			Expect(early).To(Equal(data))

			var next map[string][]byte
			next, due, err = Renew(data, name, now)
			Expect(err).NotTo(HaveOccurred())
			Expect(next).NotTo(Equal(data))
			for _, served := range []map[string][]byte{data, next} {
				certificate, err := Load(served, name, now)
				Expect(err).NotTo(HaveOccurred())
				for _, trusted := range []map[string][]byte{data, next} {
					Expect(Verify(certificate, trusted[KeyCA], now)).To(BeTemporally(">", now.AddDate(0, 3, 0)))
				}
			}
			Expect(len(parseAll(next[KeyCA]))).To(BeNumerically("<=", 2))
			cas[string(next[keyCAKey])], data = true, next
		}
		Expect(len(cas)).To(BeNumerically(">", 4))
	})

	It("gives a good certificate, and then rests, after any damage and any lapse of time", func() {
		rapid.Check(GinkgoTB(), func(t *rapid.T) {
			g, now := NewWithT(t), start
			data, _, err := Renew(nil, name, now)
			g.Expect(err).NotTo(HaveOccurred())
			stranger, _, err := Renew(nil, "other.test", now)
			g.Expect(err).NotTo(HaveOccurred())
			key := rapid.SampledFrom(slices.Sorted(maps.Keys(data)))
			t.Repeat(map[string]func(*rapid.T){
				"lose":     func(t *rapid.T) { delete(data, key.Draw(t, "key")) },
				"truncate": func(t *rapid.T) { k := key.Draw(t, "key"); data[k] = data[k][:len(data[k])/2] },
				"swap":     func(t *rapid.T) { data[key.Draw(t, "to")] = data[key.Draw(t, "from")] },
				"mix":      func(t *rapid.T) { k := key.Draw(t, "key"); data[k] = stranger[k] },
				"replace":  func(*rapid.T) { data = maps.Clone(stranger) },
				"wait":     func(t *rapid.T) { now = now.AddDate(0, 0, rapid.IntRange(-400, 3000).Draw(t, "days")) },
				"renew": func(*rapid.T) {
					var due time.Time
					data, due, err = Renew(data, name, now)
					g.Expect(err).NotTo(HaveOccurred())
					g.Expect(due).To(BeTemporally(">", now))
					g.Expect(Check(data, name, now)).To(BeTemporally(">=", due))
					again, _, err := Renew(data, name, now)
					g.Expect(err).NotTo(HaveOccurred())
					g.Expect(again).To(Equal(data))
				},
			})
		})
	})

	It("publishes no key that was pasted in with a CA", func() {
		data, _, err := Renew(nil, name, start)
		Expect(err).NotTo(HaveOccurred())
		Expect(Bundle(slices.Concat(data[keyCAKey], data[KeyCA]))).To(Equal(data[KeyCA]))
	})
})
