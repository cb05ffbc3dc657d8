package node

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
)

// maxSocketPath is the longest path to which the kubelet can connect.
const maxSocketPath = 107

// dirs are the plugin's places under the kubelet's directory.
type dirs struct {
	pods string
	// plugin holds state, connections and usually csiSocket.
	plugin string
	// state is a root-only tmpfs. It outlives the plugin's pod, and like the mounts that it
	// describes it does not outlive a reboot.
	state       string
	connections string

	csiSocket          string
	registrationSocket string
}

func newDirs(kubeletDir, driverName string) dirs {
	plugin := filepath.Join(kubeletDir, "plugins", driverName)
	registry := filepath.Join(kubeletDir, "plugins_registry")
	d := dirs{
		pods:   filepath.Join(kubeletDir, "pods"),
		plugin: plugin, state: filepath.Join(plugin, "state"), connections: filepath.Join(plugin, "connections"),
		csiSocket:          filepath.Join(plugin, "csi.sock"),
		registrationSocket: filepath.Join(registry, driverName+"-reg.sock"),
	}
	if len(d.registrationSocket) > maxSocketPath {
		// This is no longer than the paths of the kubelet's own sockets.
		short := fmt.Sprintf("%x", sha256.Sum256([]byte(driverName)))[:6]
		d.registrationSocket = filepath.Join(registry, short+".sock")
		d.csiSocket = filepath.Join(kubeletDir, "plugins", short+".sock")
	}
	return d
}

// connection returns where a FUSE connection is mounted. That mount keeps the connection alive
// while it is detached elsewhere, so that a file closed last is still uploaded.
func (d dirs) connection(source handover.Source) string {
	return filepath.Join(d.connections, fmt.Sprintf("%s-%d", source.Family, source.Generation))
}

func (d dirs) prepare() error {
	if _, err := os.Stat(d.pods); err != nil {
		return err
	}
	for _, dir := range []string{d.state, d.connections} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
	}
	table, err := handover.OwnTable()
	if err != nil || table.At(d.state) != nil {
		return err
	}
	if err := unix.Mount("tmpfs", d.state, "tmpfs", unix.MS_NODEV|unix.MS_NOSUID|unix.MS_NOEXEC, "mode=0700"); err != nil {
		return &os.PathError{Op: "mount", Path: d.state, Err: err}
	}
	return nil
}

// removeStrays detaches what an earlier plugin left in the connections directory and no record names.
func (d dirs) removeStrays(known map[string]bool) error {
	entries, err := os.ReadDir(d.connections)
	for _, entry := range entries {
		if dir := filepath.Join(d.connections, entry.Name()); !known[dir] {
			err = errors.Join(err, fuse.Remove(dir))
		}
	}
	return err
}

// clean removes the plugin from the node. The registration socket goes last: the kubelet then
// drops the driver from the CSINode, which tells the operator that the node is clean.
func (d dirs) clean() error {
	if err := errors.Join(d.removeStrays(nil), fuse.Remove(d.connections), fuse.Remove(d.state), removeFile(d.csiSocket)); err != nil {
		return err
	}
	// Never a recursive removal: a driver that had this name before may still have buckets mounted here.
	if err := unix.Rmdir(d.plugin); err != nil && !errors.Is(err, unix.ENOTEMPTY) {
		return &os.PathError{Op: "rmdir", Path: d.plugin, Err: err}
	}
	return removeFile(d.registrationSocket)
}

func removeFile(path string) error {
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
