package node

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/lifecycle"
)

// keeper stores a mount's record in the state directory, and its summary in the registry.
type keeper struct {
	plugin *Plugin
	name   string
	entry  *entry
}

func (k keeper) Save(record []byte) error { return saveRecord(k.plugin.dirs.state, k.name, record) }

func (k keeper) Show(summary lifecycle.Summary) { k.plugin.mounts.update(k.entry, summary) }

// saveRecord writes a record in one step, or erases it if it is empty.
func saveRecord(dir, name string, record []byte) error {
	path := filepath.Join(dir, name+".json")
	if len(record) == 0 {
		return removeFile(path)
	}
	if err := os.WriteFile(path+".new", record, 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// loadRecords fails on a record that it cannot read, since carrying on would take its mount for a stray.
func loadRecords(dir string) ([]lifecycle.Mount, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	var mounts []lifecycle.Mount
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if filepath.Ext(path) != ".json" {
			continue
		}
		data, err := os.ReadFile(path) //nolint:gosec // The directory is the plugin's own.
		if err != nil {
			return nil, err
		}
		mount, err := lifecycle.Restore(data)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", path, err)
		}
		mounts = append(mounts, mount)
	}
	return mounts, nil
}
