package handover

import (
	"crypto/rand"
	"fmt"
	"strconv"
	"strings"
)

const sourcePrefix = "mountpoint-operator:"

// Source names one FUSE connection in mount tables. Device numbers are reused, and could match
// another tenant's mount; a Source never is. Live mounts carry this format across releases.
type Source struct {
	// Family is shared by the connections that have served one mount.
	Family string `json:"family"`
	// Generation counts them, from 1.
	Generation int `json:"generation"`
}

// NewFamily returns the Source that comes before a new family's first.
func NewFamily() Source { return Source{Family: strings.ToLower(rand.Text())} }

// Next returns the Source of the connection that follows s.
func (s Source) Next() Source { return Source{Family: s.Family, Generation: s.Generation + 1} }

func (s Source) String() string { return fmt.Sprintf("%s%s:%d", sourcePrefix, s.Family, s.Generation) }

// Replaces reports whether old is an earlier connection of the same mount.
func (s Source) Replaces(old Source) bool {
	return s.Family == old.Family && s.Generation > old.Generation
}

// ParseSource reads a mount table's source field. It reports false for a mount that is not ours.
func ParseSource(text string) (Source, bool) {
	rest, ours := strings.CutPrefix(text, sourcePrefix)
	family, number, _ := strings.Cut(rest, ":")
	generation, err := strconv.Atoi(number)
	if !ours || err != nil || family == "" {
		return Source{}, false
	}
	return Source{Family: family, Generation: generation}, true
}
