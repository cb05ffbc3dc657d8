package guard

import (
	"context"
	"net/http"
	"slices"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
)

const (
	// maxChangedETags bounds the memory of renamed files to a few MiB, or 20 with the longest keys.
	maxChangedETags = 16384
	// maxEarlierETags is for a file that is renamed again and again.
	maxEarlierETags = 8
)

// changedETag is a file that has kept its content through renames, but not its ETag. The engine
// assumes that it has, and until metadata-ttl has passed its reads ask for an object with the old one.
type changedETag struct {
	earlier []string
	current string
}

func (n *renamer) changedETag(key string) changedETag {
	value, _ := n.etags.Get(key)
	changed, _ := value.(changedETag)
	return changed
}

func (n *renamer) noteETags(from, to string, renamed store.Renamed) {
	changed := changedETag{current: renamed.TargetETag}
	if source := n.changedETag(from); source.current == renamed.SourceETag {
		changed.earlier = slices.Clone(source.earlier)
	}
	if renamed.SourceETag != renamed.TargetETag {
		// The first stays, since an engine that never looks again still has it.
		changed.earlier = append(changed.earlier[:min(len(changed.earlier), maxEarlierETags-1)], renamed.SourceETag)
	}
	n.etags.Remove(from)
	n.etags.Remove(to)
	if len(changed.earlier) > 0 {
		n.etags.Add(to, changed)
	}
}

// followRename makes a read that asks for a renamed file's earlier ETag ask for its current one.
func (g *Guard) followRename(ctx context.Context, r *http.Request) error {
	n, asked := g.renamer, r.Header.Get("If-Match")
	if n == nil || r.Method != http.MethodGet || asked == "" {
		return nil
	}
	key := g.keyOf(r)
	changed := n.changedETag(key)
	if !slices.Contains(changed.earlier, asked) {
		return nil
	}
	// Anyone can have stored the same content again since, which brings the earlier ETag back.
	looking, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	bucket, err := n.Open(looking, func() {})
	if err != nil {
		return err
	}
	object, err := bucket.Stat(looking, key)
	if object == nil || object.ETag != changed.current {
		return err
	}
	r.Header.Set("If-Match", object.ETag)
	return g.signAgain(ctx, r)
}
