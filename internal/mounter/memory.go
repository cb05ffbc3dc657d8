package mounter

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
)

// memory is what a mounter must still know after its container restarts.
type memory struct {
	keyFile, servedFile string
	key                 string
	served              atomic.Bool
}

func recall(dir string) (*memory, error) {
	m := &memory{keyFile: filepath.Join(dir, "key"), servedFile: filepath.Join(dir, "served")}
	key, err := os.ReadFile(m.keyFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	m.key = string(key)
	_, err = os.Stat(m.servedFile)
	m.served.Store(err == nil)
	return m, nil
}

// claim ties the pod to one sharing key for good, since its caches hold that key's data.
func (m *memory) claim(key string) error {
	switch {
	case key == "":
		return errors.New("the node plugin sent a mount without a key")
	case key == m.key:
		return nil
	case m.key != "":
		return fmt.Errorf("this mount pod belongs to mount %s and cannot serve %s; delete the pod", m.key, key)
	}
	draft := m.keyFile + ".new"
	if err := errors.Join(os.WriteFile(draft, []byte(key), 0o600), os.Rename(draft, m.keyFile)); err != nil {
		return fmt.Errorf("cannot record the mount's key: %w", err)
	}
	m.key = key
	return nil
}

func (m *memory) hasServed() bool { return m.served.Load() }

func (m *memory) recordServing() error {
	m.served.Store(true)
	return os.WriteFile(m.servedFile, nil, 0o600)
}
