package provisioner

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// Indexes of the cache.
const (
	indexPlace  = "provisioner.place"
	indexVolume = "provisioner.volume"
)

const (
	// indexDepth bounds a place's keys. Deeper prefixes share them, and are told apart afterwards.
	indexDepth = 8
	// anyBucket stands in a key for the bucket behind an access point.
	anyBucket = "*"
	// volumesPerPage bounds the memory that a list from the API server takes.
	volumesPerPage = 500
)

func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	if err := indexer.IndexField(ctx, &corev1.PersistentVolume{}, indexPlace, placeKeys); err != nil {
		return err
	}
	if err := indexer.IndexField(ctx, &v1alpha1.S3Mount{}, indexPlace, placeKeys); err != nil {
		return err
	}
	return indexer.IndexField(ctx, &v1alpha1.S3Mount{}, indexVolume, volumeKeys)
}

func volumeKeys(object client.Object) []string {
	if mount, ok := object.(*v1alpha1.S3Mount); ok && !mount.Spec.Source.Inline {
		return []string{mount.Spec.Source.VolumeName}
	}
	return nil
}

func placeKeys(object client.Object) []string {
	var places []place
	switch object := object.(type) {
	case *corev1.PersistentVolume:
		places = placesOfVolume(object)
	case *v1alpha1.S3Mount:
		places = placesOf(&object.Spec.Source)
	}
	var keys []string
	for _, at := range places {
		keys = append(keys, at.keys()...)
	}
	return keys
}

// keys file a place at its prefix, and under each prefix that holds it.
func (at place) keys() []string {
	steps := stepsTo(at.prefix)
	keys := []string{keyAt(at.bucket, steps[len(steps)-1])}
	for _, step := range steps {
		keys = append(keys, keyUnder(at.bucket, step))
		if at.hidden() {
			keys = append(keys, keyUnder(anyBucket, step))
		}
	}
	return keys
}

func keyAt(bucket, prefix string) string { return "at " + strings.ToLower(bucket) + "/" + prefix }

func keyUnder(bucket, prefix string) string { return "under " + strings.ToLower(bucket) + "/" + prefix }

// stepsTo returns "", "a/" and "a/b/" for "a/b/", as far as indexDepth.
func stepsTo(prefix string) []string {
	steps := []string{""}
	for i := 0; i < len(prefix) && len(steps) <= indexDepth; i++ {
		if prefix[i] == '/' {
			steps = append(steps, prefix[:i+1])
		}
	}
	return steps
}

// search describes places. Each one that matches is filed under one of the keys.
type search struct {
	keys    []string
	matches func(place) bool
}

// inside and overlapping leave out the places that teams chose. A claim's author can name any, and must not hold up other teams.
func inside(location class.Location) search { return insideFor("", location) }

// insideFor is inside for one team's storage, which that team's own claims do hold.
func insideFor(team string, location class.Location) search {
	steps := stepsTo(location.Prefix)
	last := steps[len(steps)-1]
	return search{
		keys:    []string{keyUnder(location.Bucket, last), keyUnder(anyBucket, last)},
		matches: func(at place) bool { return (at.team == "" || at.team == team) && at.inside(location) },
	}
}

func overlapping(location class.Location) search {
	keys := inside(location).keys
	for _, step := range stepsTo(location.Prefix)[1:] {
		keys = append(keys, keyAt(location.Bucket, step))
	}
	return search{keys: keys, matches: func(at place) bool { return at.team == "" && at.overlaps(location) }}
}

// volumeFinder returns the name of a PersistentVolume, other than except, with a place that matches.
// It is the first by name, since the same state must give the same message.
type volumeFinder func(ctx context.Context, except string, wanted search) (string, error)

// findCachedVolume is the volumeFinder that asks the cache.
func (p *provisioner) findCachedVolume(ctx context.Context, except string, wanted search) (string, error) {
	found := ""
	for _, key := range wanted.keys {
		var list corev1.PersistentVolumeList
		if err := p.client.List(ctx, &list, client.MatchingFields{indexPlace: key}, client.UnsafeDisableDeepCopy); err != nil {
			return "", fmt.Errorf("listing PersistentVolumes: %w", err)
		}
		for i := range list.Items {
			if pv := &list.Items[i]; pv.Name != except && (found == "" || pv.Name < found) && slices.ContainsFunc(placesOfVolume(pv), wanted.matches) {
				found = pv.Name
			}
		}
	}
	return found, nil
}

// findLiveVolume is the volumeFinder that sees every volume which was made before the call.
func (p *provisioner) findLiveVolume(ctx context.Context, except string, wanted search) (string, error) {
	volumes, err := p.census.take(ctx, p.live)
	found := ""
	for name, places := range volumes {
		if name != except && (found == "" || name < found) && slices.ContainsFunc(places, wanted.matches) {
			found = name
		}
	}
	return found, err
}

// census lists the volumes from the API server, once for all the workers that ask while another list runs.
type census struct {
	// begun counts the lists that have been started.
	begun atomic.Uint64

	mu sync.Mutex
	// volumes is the result of list number latest.
	volumes map[string][]place
	latest  uint64
}

// take returns the places of each volume, from a list that began after the call. They must not be changed.
func (c *census) take(ctx context.Context, live client.Reader) (map[string][]place, error) {
	tooOld := c.begun.Load()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.latest > tooOld {
		return c.volumes, nil
	}
	number, volumes := c.begun.Add(1), map[string][]place{}
	for next := ""; ; {
		var page corev1.PersistentVolumeList
		if err := live.List(ctx, &page, client.Limit(volumesPerPage), client.Continue(next)); err != nil {
			return nil, fmt.Errorf("listing PersistentVolumes: %w", err)
		}
		for i := range page.Items {
			if places := placesOfVolume(&page.Items[i]); len(places) > 0 {
				volumes[page.Items[i].Name] = places
			}
		}
		if next = page.Continue; next == "" {
			c.latest, c.volumes = number, volumes
			return volumes, nil
		}
	}
}

// findMount returns the first matching S3Mount by name under the index's keys, or nil. It must not be changed.
func (p *provisioner) findMount(ctx context.Context, index string, keys []string, matches func(*v1alpha1.S3Mount) bool) (*v1alpha1.S3Mount, error) {
	var found *v1alpha1.S3Mount
	for _, key := range keys {
		var list v1alpha1.S3MountList
		if err := p.client.List(ctx, &list, client.MatchingFields{index: key}, client.UnsafeDisableDeepCopy); err != nil {
			return nil, fmt.Errorf("listing S3Mounts: %w", err)
		}
		for i := range list.Items {
			if mount := &list.Items[i]; (found == nil || mount.Name < found.Name) && matches(mount) {
				found = mount
			}
		}
	}
	return found, nil
}
