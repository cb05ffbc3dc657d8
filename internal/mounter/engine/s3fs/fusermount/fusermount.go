// Package fusermount lets a program on libfuse 2 serve a descriptor that it has inherited.
//
// That library cannot be given one. With the option auto_unmount it asks a program named fusermount
// for it instead, over a socket. Under that name, this program answers with descriptor 3.
package fusermount

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	name      = "fusermount"
	inherited = 3
	// Preferred is the program that the library runs if it can, before it looks on PATH.
	Preferred = "/bin/" + name
)

// Install puts this program into dir, which must be first on the other program's PATH.
func Install(dir string) error {
	if _, err := exec.LookPath(Preferred); err == nil {
		return fmt.Errorf("the mount pod's image has %s, which cannot work without privileges; remove it from the image", Preferred)
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	return os.Symlink(self, filepath.Join(dir, name))
}

// This is in init to skip the rest of the program's start.
func init() {
	if len(os.Args) == 0 || os.Args[0] != name {
		return
	}
	// The library also runs it to unmount, without a socket. That is the node plugin's work.
	if socket, err := strconv.Atoi(os.Getenv("_FUSE_COMMFD")); err == nil && os.Args[1] != "-u" {
		if err := unix.Sendmsg(socket, []byte{0}, unix.UnixRights(inherited), nil, 0); err != nil {
			fmt.Fprintln(os.Stderr, "cannot hand over the FUSE descriptor:", err)
			os.Exit(1)
		}
	}
	os.Exit(0)
}
