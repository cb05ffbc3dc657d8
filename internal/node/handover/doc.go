// Package handover puts a new FUSE connection in an old one's place everywhere the old one is
// mounted: on the node, and inside running containers.
//
// Containers are not trusted. Paths in them are opened without following symlinks, and what was
// opened is checked against the mount table before anything is mounted on it.
package handover
