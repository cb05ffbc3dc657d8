package shutdown

import (
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
)

func TestWatch(t *testing.T) {
	const term, cont = syscall.SIGTERM, syscall.SIGCONT
	for name, c := range map[string]struct {
		signals []os.Signal
		apart   time.Duration
		want    []string
	}{
		"a runtime":                        {[]os.Signal{term}, 0, []string{"pod"}},
		"systemd":                          {[]os.Signal{term, cont}, time.Millisecond, []string{"node"}},
		"systemd, seen the other way":      {[]os.Signal{cont, term}, time.Millisecond, []string{"node"}},
		"a process that is only continued": {[]os.Signal{cont}, 0, nil},
		"one that is continued later":      {[]os.Signal{term, cont}, time.Minute, []string{"pod"}},
		"one that was continued earlier":   {[]os.Signal{cont, term}, time.Minute, []string{"pod"}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var got []string
				signals := make(chan os.Signal)
				defer close(signals)
				go watch(signals, func() { got = append(got, "pod") }, func() { got = append(got, "node") })
				for _, signal := range c.signals {
					signals <- signal
					time.Sleep(c.apart)
				}
				time.Sleep(time.Hour)
				NewWithT(t).Expect(got).To(Equal(c.want))
			})
		})
	}
}
