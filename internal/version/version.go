// Package version says which release the binary is.
package version

import "runtime/debug"

// Version is the release, without a leading "v". A release build sets it with -ldflags "-X".
var Version = "0.1.0"

// Commit returns the revision that the binary was built from, or "" if the build did not record one.
func Commit() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	var revision, suffix string
	for _, setting := range info.Settings {
		switch {
		case setting.Key == "vcs.revision":
			revision = setting.Value
		case setting.Key == "vcs.modified" && setting.Value == "true":
			suffix = "-dirty"
		}
	}
	if revision == "" {
		return ""
	}
	return revision + suffix
}
