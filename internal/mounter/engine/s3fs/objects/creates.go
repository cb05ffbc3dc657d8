package objects

import (
	"errors"
	"maps"
	"path"
	"strings"
	"sync"
	"time"
)

// missingFor is how long the kernel may take from its look-up of a name to the create that follows.
const missingFor = 100 * time.Millisecond

// creates spares a new file three requests. The kernel creates a file only when it has just found the name
// missing, but s3fs then looks it up once more, and goes on whatever the answer is. So while a create
// is under way, the store's last answer for that name stands.
type creates struct {
	mu sync.Mutex
	// underWay counts the creates of each name. Their directories are not known.
	underWay map[string]int
	// missing has, for a key, when the store said that it does not exist. That is zero until the store has answered.
	missing map[string]*time.Time
}

// Creating is to be called when the kernel asks for a new file, and done when s3fs has answered.
func (o *Objects) Creating(name string) (done func()) {
	c := &o.creates
	count := func(change int) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.underWay[name] += change; c.underWay[name] == 0 {
			delete(c.underWay, name)
		}
	}
	count(1)
	return func() { count(-1) }
}

// LookingUp is to be called when the kernel looks a name up. That has to reach the store, even while
// a file of the same name is being created in another directory.
func (o *Objects) LookingUp(name string) {
	c := &o.creates
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.missing, func(key string, _ *time.Time) bool { return path.Base(key) == name })
}

// lookUp calls ask, unless the key is being created and was missing a moment ago.
func (c *creates) lookUp(key string, ask func() error) error {
	found := new(time.Time)
	c.mu.Lock()
	maps.DeleteFunc(c.missing, func(_ string, at *time.Time) bool { return !at.IsZero() && time.Since(*at) > missingFor })
	if at := c.missing[key]; at != nil && !at.IsZero() && c.underWay[path.Base(key)] > 0 {
		c.mu.Unlock()
		return errAbsent
	}
	c.missing[key] = found
	c.mu.Unlock()

	err := ask()
	c.mu.Lock()
	defer c.mu.Unlock()
	if errors.Is(err, errAbsent) {
		*found = time.Now()
	} else {
		delete(c.missing, key)
	}
	return err
}

// justMissing reports whether the store has said a moment ago that the key does not exist.
func (c *creates) justMissing(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.missing[key] != nil && !c.missing[key].IsZero()
}

// written forgets what was known, or is being asked, of a key and of the directories above it.
func (c *creates) written(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.missing, func(missing string, _ *time.Time) bool { return strings.HasPrefix(key, missing) })
}
