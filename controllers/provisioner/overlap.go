package provisioner

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/class"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// place is somewhere a volume may point. It has no endpoint: one store has many addresses, so
// buckets of one name are taken to be one bucket.
type place struct {
	bucket string
	// prefix is empty or ends in a slash.
	prefix string
}

// placesOf returns every reading of a volume, even of one that cannot be mounted until it is corrected.
func placesOf(attributes map[string]string, options []string) []place {
	bucket := ""
	for key, value := range attributes {
		if strings.EqualFold(strings.TrimSpace(key), volume.AttributeBucketName) {
			bucket = strings.TrimPrefix(strings.TrimSpace(value), "arn:aws:s3:::")
		}
	}
	if bucket == "" {
		return nil
	}
	var prefixes []string
	if !volume.IsARN(bucket) {
		if _, rest, isURI := strings.Cut(bucket, "://"); isURI {
			bucket = rest
		}
		var inName string
		if bucket, inName, _ = strings.Cut(bucket, "/"); inName != "" {
			prefixes = append(prefixes, inName)
		}
	}
	for _, option := range options {
		if prefix := prefixIn(option); prefix != "" {
			prefixes = append(prefixes, prefix)
		}
	}
	if len(prefixes) == 0 {
		return []place{{bucket: bucket}}
	}
	var places []place
	for _, prefix := range prefixes {
		// Some stores read a key as a path, so that /a//b/ and c/../a/b/ are a/b/.
		clean := strings.TrimPrefix(path.Clean("/"+prefix)+"/", "/")
		places = append(places, place{bucket, strings.TrimSuffix(prefix, "/") + "/"}, place{bucket, strings.TrimPrefix(clean, "/")})
	}
	return places
}

// prefixIn reads one entry of mountOptions alone, so that a fault in another does not hide it.
func prefixIn(option string) string {
	if !strings.Contains(strings.ToLower(option), "prefix") {
		return ""
	}
	vol, err := volume.Parse(v1alpha1.MountSource{
		Attributes: map[string]string{volume.AttributeBucketName: "bucket"}, MountOptions: []string{option}, Engine: v1alpha1.EngineMountpoint,
	})
	if err != nil {
		return ""
	}
	return vol.Prefix
}

// inside reports whether a volume at this place would lose data if the location were deleted.
func (at place) inside(location class.Location) bool {
	// An access point does not show its bucket, so only its prefix can speak for it.
	hidden := volume.IsARN(at.bucket) || strings.HasSuffix(at.bucket, "-s3alias")
	return (strings.EqualFold(at.bucket, location.Bucket) || hidden && !location.OwnBucket()) && strings.HasPrefix(at.prefix, location.Prefix)
}

// overlaps reports whether a new volume at the location would share keys with a volume at this
// place. A volume on the whole of a shared bucket does not count: it is an admin's view of all claims.
func (at place) overlaps(location class.Location) bool {
	return at.inside(location) ||
		strings.EqualFold(at.bucket, location.Bucket) && at.prefix != "" && strings.HasPrefix(location.Prefix, at.prefix)
}

// findVolume returns the name of a PersistentVolume, other than except, with a place that matches.
// It looks at those of every CSI driver, since AWS's may run beside this one.
func findVolume(ctx context.Context, reader client.Reader, except string, matches func(place) bool) (string, error) {
	var list corev1.PersistentVolumeList
	if err := reader.List(ctx, &list, client.UnsafeDisableDeepCopy); err != nil {
		return "", fmt.Errorf("listing PersistentVolumes: %w", err)
	}
	found := ""
	for i := range list.Items {
		pv := &list.Items[i]
		// A cache lists in no order, and the same state must give the same message.
		if pv.Name == except || pv.Spec.CSI == nil || found != "" && pv.Name > found {
			continue
		}
		if slices.ContainsFunc(placesOf(pv.Spec.CSI.VolumeAttributes, pv.Spec.MountOptions), matches) {
			found = pv.Name
		}
	}
	return found, nil
}

// reservations make the workers take turns at storage that overlaps. The one that comes second
// then finds the first one's proof, whatever the cache shows and even without conditional writes.
type reservations struct {
	mu   sync.Mutex
	held map[class.Location]chan struct{}
}

func (r *reservations) reserve(ctx context.Context, location class.Location) (release func(), err error) {
	for {
		release, busy := r.try(location)
		if release != nil {
			return release, nil
		}
		select {
		case <-busy:
		case <-ctx.Done():
			return nil, fmt.Errorf("another claim is still being provisioned at %s; %s", location, fixOverlap)
		}
	}
}

func (r *reservations) try(location class.Location) (release func(), busy <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for other, done := range r.held {
		if other.Bucket == location.Bucket && (strings.HasPrefix(other.Prefix, location.Prefix) || strings.HasPrefix(location.Prefix, other.Prefix)) {
			return nil, done
		}
	}
	if r.held == nil {
		r.held = map[class.Location]chan struct{}{}
	}
	done := make(chan struct{})
	r.held[location] = done
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.held, location)
		close(done)
	}, nil
}

func mountOptionsOf(source *v1alpha1.MountSource) []string {
	if source.Inline {
		return strings.Split(source.Attributes[volume.AttributeMountOptions], "\n")
	}
	return source.MountOptions
}
