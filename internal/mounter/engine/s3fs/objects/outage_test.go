package objects

import (
	"io"
	"net/http"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/guard"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

type storeFunc func() (*http.Response, error)

func (f storeFunc) RoundTrip(*http.Request) (*http.Response, error) { return f() }

func TestAFailedReadIsToldOnlyIfItLastsOrFailsACall(t *testing.T) {
	// Each letter of a story is a step: the store's answer to a read, a wait, or a program that gets EIO.
	answers := map[rune]storeFunc{
		'o': func() (*http.Response, error) { return answer(http.StatusOK, http.Header{}, "text"), nil },
		'5': func() (*http.Response, error) { return answer(http.StatusBadGateway, nil, ""), nil },
		'x': func() (*http.Response, error) { return nil, io.ErrClosedPipe },
		'k': func() (*http.Response, error) { return nil, guard.ErrNoKeys },
		'h': func() (*http.Response, error) { time.Sleep(outageAfter); return nil, io.ErrClosedPipe },
		'c': func() (*http.Response, error) {
			return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(iotest.ErrReader(io.ErrUnexpectedEOF))}, nil
		},
	}
	for story, want := range map[string]error{
		"x": nil, "xo.x": nil, "x...x": nil, "!": nil, "x...!": nil, "k!": nil,
		"x!": io.ErrClosedPipe, "x.x": io.ErrClosedPipe, "h": io.ErrClosedPipe, "5!": ErrStoreFails, "c!": io.ErrUnexpectedEOF,
	} {
		for _, method := range []string{http.MethodGet, http.MethodHead} {
			t.Run(method+" "+story, func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					var told error
					var next storeFunc
					o := New(Config{
						Volume: &volume.Volume{}, Store: storeFunc(func() (*http.Response, error) { return next() }),
						Refused: func(_, _, _ string) {}, Unanswered: func(_ string, cause error) { told = cause },
					})
					for _, step := range story {
						switch next = answers[step]; step {
						case '.':
							time.Sleep(outageAfter)
						case '!':
							o.CallFailed()
						default:
							if response, err := o.RoundTrip(newRequest(method, "file", nil)); err == nil {
								_, _ = io.Copy(io.Discard, response.Body)
								_ = response.Body.Close()
							}
						}
					}
					NewWithT(t).Expect([]error{told}).To(Equal([]error{want}))
				})
			})
		}
	}
}
