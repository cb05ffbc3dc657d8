package lifecycle

import (
	"maps"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/test/property"
)

// happening is one step of a history. Those about a workload or a mount pod pick it by a number.
type happening struct {
	name   string
	weight int
	happen func(s *sim, pick int)
}

func toWorkload(do func(*simWorkload)) func(*sim, int) {
	return func(s *sim, pick int) {
		if len(s.workloads) > 0 {
			do(s.workloads[pick%len(s.workloads)])
		}
	}
}

func toMountPod(do func(*simPod)) func(*sim, int) {
	return func(s *sim, pick int) {
		if len(s.mountPods) > 0 {
			do(s.mountPods[pick%len(s.mountPods)])
		}
	}
}

var happenings = []happening{
	{"append", 8, toWorkload((*simWorkload).appendLine)},
	{"evict a mount pod", 3, toMountPod((*simPod).delete)},
	{"freeze or thaw an engine", 3, toMountPod(func(p *simPod) { p.frozen = !p.frozen && p.conn != nil })},
	{"kill an engine", 3, toMountPod(func(p *simPod) { p.endEngine("it was killed") })},
	{"kill a mounter", 2, toMountPod((*simPod).crash)},
	{"cut or restore the store", 3, func(s *sim, pick int) { s.storeDown, s.sts.down = !s.storeDown, pick == 0 }},
	{"cut or restore the API server", 1, func(s *sim, _ int) { s.apiDown, s.wake = !s.apiDown, s.now() }},
	{"add a workload", 2, func(s *sim, pick int) { s.addWorkload(pick == 3) }},
	{"delete a workload", 2, toWorkload((*simWorkload).delete)},
	{"open or close a file", 1, toWorkload(func(w *simWorkload) {
		if w.open != nil {
			w.open = nil
		} else if w.running && w.conn.answers() {
			w.open = w.conn
		}
	})},
	{"upgrade", 1, func(s *sim, _ int) { s.edit(s.assignNew) }},
	{"restart the plugin", 2, func(s *sim, _ int) { s.startPlugin() }},
	{"stop the plugin", 1, func(s *sim, _ int) { s.stopPlugin() }},
	{"reboot", 1, func(s *sim, _ int) { s.reboot(); s.startPlugin() }},
	{"destroy a mount pod", 1, toMountPod((*simPod).destroy)},
	{"end a kept mount", 1, func(s *sim, _ int) { s.edit(func(object *v1alpha1.S3Mount) { object.Spec.Keep = nil }) }},
	{"give files up", 1, toMountPod(func(p *simPod) { p.sim.discard(p) })},
}

var pauses = []time.Duration{0, 10 * time.Millisecond, 300 * time.Millisecond, 2 * time.Second, 2 * time.Second, 15 * time.Second, 80 * time.Second}

var _ = DescribeTable("In any order of faults, a mount loses nothing that could be kept, heals, and leaves nothing", func(engine v1alpha1.Engine, cases int, attributes map[string]string) {
	var weighted []int
	for i, h := range happenings {
		weighted = append(weighted, slices.Repeat([]int{i}, h.weight)...)
	}
	type step struct{ happening, pick, pause int }
	steps := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) step {
		return step{rapid.SampledFrom(weighted).Draw(t, "what"), rapid.IntRange(0, 3).Draw(t, "whom"), rapid.IntRange(0, len(pauses)-1).Draw(t, "pause")}
	}), 4, 24)
	property.Check(cases, func(t *rapid.T, g Gomega) {
		s := newSim(g, engine)
		s.released, s.source.ReadOnly = rapid.Bool().Draw(t, "released mounters"), rapid.IntRange(0, 19).Draw(t, "access") == 10
		maps.Copy(s.source.Attributes, attributes)
		s.startPlugin()
		first := s.addWorkload(false)
		s.run(3 * time.Second)
		// Most losses need a file that cannot be sent, so half of the histories begin with one.
		s.storeDown = rapid.Bool().Draw(t, "outage")
		first.appendLine()
		for _, step := range steps.Draw(t, "history") {
			s.note("== %s (%d)", happenings[step.happening].name, step.pick)
			happenings[step.happening].happen(s, step.pick)
			if pause := pauses[step.pause]; pause > 0 {
				s.run(pause)
			}
		}
		s.heal()
		s.run(45 * time.Second)
		for _, w := range s.workloads {
			s.must(w.running && w.conn.answers(), string(w.uid)+" has no working mount, and has not gone")
		}
		if len(s.workloads) > 0 && attributes["preload"] != "" {
			s.must(s.workloads[0].conn.preloaded && s.object.Status.Preload.Phase == v1alpha1.PreloadComplete, "the workloads' connection is not preloaded")
		}
		s.expectAllGone()
		s.expectWhole()
	})
},
	Entry("with an engine that queues writes", v1alpha1.EngineRclone, 600, nil),
	Entry("with one that does not", v1alpha1.EngineMountpoint, 150, nil),
	Entry("with a preload, and kept after its last workload", v1alpha1.EngineMountpoint, 200, modelAttributes),
	Entry("with leased keys", v1alpha1.EngineRclone, 80, scopedAttributes),
)
