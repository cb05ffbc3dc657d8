package handover

import "slices"

// InContainers reports whether a container has one of our volumes.
func (s *Snapshot) InContainers() bool {
	return slices.ContainsFunc(s.others, func(ns *namespace) bool {
		return ns.pod != "" && len(ns.places(func(Source) bool { return true })) > 0
	})
}
