package objects

import (
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// allOrNone is a store that has every key or none.
type allOrNone struct {
	exists bool
	// answering is called once, after the store has decided on an answer.
	answering func()
}

func (s *allOrNone) RoundTrip(r *http.Request) (*http.Response, error) {
	status := http.StatusNotFound
	if s.exists = s.exists || r.Method == http.MethodPut; s.exists {
		status = http.StatusOK
	}
	if answering := s.answering; answering != nil {
		s.answering = nil
		answering()
	}
	return &http.Response{StatusCode: status, Header: http.Header{}, Body: io.NopCloser(http.NoBody)}, nil
}

func TestAMissingNameIsRememberedOnlyForItsCreate(t *testing.T) {
	ask := func(o *Objects, method string) int {
		response, _ := o.RoundTrip(newRequest(method, "dir/file", nil))
		defer func() { _ = response.Body.Close() }()
		return response.StatusCode
	}
	for name, c := range map[string]struct {
		during, after func(*Objects)
		want          int
	}{
		"during its create":      {after: func(o *Objects) { o.Creating("file") }, want: http.StatusNotFound},
		"with no create":         {after: func(*Objects) {}, want: http.StatusOK},
		"after its create":       {after: func(o *Objects) { o.Creating("file")() }, want: http.StatusOK},
		"during another's":       {after: func(o *Objects) { o.Creating("other") }, want: http.StatusOK},
		"for a new look-up":      {after: func(o *Objects) { o.Creating("file"); o.LookingUp("file") }, want: http.StatusOK},
		"after a while":          {after: func(o *Objects) { o.Creating("file"); time.Sleep(2 * missingFor) }, want: http.StatusOK},
		"after a write":          {after: func(o *Objects) { o.Creating("file"); ask(o, http.MethodPut) }, want: http.StatusOK},
		"after a write that won": {during: func(o *Objects) { ask(o, http.MethodPut) }, after: func(o *Objects) { o.Creating("file") }, want: http.StatusOK},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				g, store := NewWithT(t), &allOrNone{}
				o := New(Config{Volume: &volume.Volume{}, Store: store})
				if c.during != nil {
					store.answering = func() { c.during(o) }
				}
				g.Expect(ask(o, http.MethodHead)).To(Equal(http.StatusNotFound))
				store.exists = true
				c.after(o)
				g.Expect(ask(o, http.MethodHead)).To(Equal(c.want))
			})
		})
	}
}

// slowStore takes a second over each answer, and has only the directory "old/".
type slowStore struct{ listings atomic.Int32 }

func (s *slowStore) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodGet {
		s.listings.Add(1)
	}
	time.Sleep(time.Second)
	if r.Method == http.MethodGet || strings.HasSuffix(r.URL.Path, "/old/") {
		return answer(http.StatusOK, http.Header{}, emptyListing), nil
	}
	return answer(http.StatusNotFound, nil, ""), nil
}

func TestOnlyANewNameIsListedAhead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, store := NewWithT(t), &slowStore{}
		o := New(Config{Volume: &volume.Volume{}, Store: store})
		lookUp := func(keys ...string) (status int) {
			for _, key := range keys {
				response := o.lookUp(t.Context(), key)
				status = response.StatusCode
				g.Expect(response.Body.Close()).To(Succeed())
			}
			synctest.Wait()
			return status
		}
		began := time.Now()
		g.Expect(lookUp("new", "new/")).To(Equal(http.StatusNotFound))
		g.Expect(time.Since(began)).To(Equal(2 * time.Second))
		g.Expect(store.listings.Swap(0)).To(BeEquivalentTo(1))

		g.Expect(lookUp("old/")).To(Equal(http.StatusOK), "as for an entry of a listing")
		g.Expect(lookUp("old", "old/")).To(Equal(http.StatusOK))
		g.Expect(store.listings.Load()).To(BeZero())
	})
}
