package provisioner

import (
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// place is somewhere a volume may point. It has no endpoint: one store has many addresses, so
// buckets of one name are taken to be one bucket.
type place struct {
	bucket string
	// prefix is empty or ends in a slash.
	prefix string
	// team is the namespace whose claim chose the place, or empty if an admin or a class did.
	team string
}

// placesOf returns every bucket and prefix that a volume could mean, even if the volume is invalid.
func placesOf(source *v1alpha1.MountSource) []place {
	bucketNames, options := volume.WrittenLocations(source)
	team := source.Attributes[volume.AttributeTeam]
	var places []place
	for _, name := range bucketNames {
		bucket, inName := splitBucketName(name)
		prefixes := options
		if inName != "" {
			prefixes = append(slices.Clip(prefixes), inName)
		}
		if len(prefixes) == 0 {
			places = append(places, place{bucket: bucket, team: team})
		}
		for _, prefix := range prefixes {
			// Some stores read a key as a path, so that /a//b/ and c/../a/b/ are a/b/.
			clean := strings.TrimPrefix(path.Clean("/"+prefix)+"/", "/")
			places = append(places, place{bucket, strings.TrimSuffix(prefix, "/") + "/", team}, place{bucket, strings.TrimPrefix(clean, "/"), team})
		}
	}
	return slices.Compact(places)
}

// placesOfVolume looks at the volumes of every CSI driver, since AWS's may run beside this one.
func placesOfVolume(pv *corev1.PersistentVolume) []place {
	if pv.Spec.CSI == nil {
		return nil
	}
	return placesOf(&v1alpha1.MountSource{Attributes: pv.Spec.CSI.VolumeAttributes, MountOptions: pv.Spec.MountOptions})
}

// bucketARN starts the ARN of a plain bucket, in any of AWS's partitions.
var bucketARN = regexp.MustCompile(`^arn:[^:]*:s3:::`)

func splitBucketName(name string) (bucket, prefix string) {
	if name = bucketARN.ReplaceAllString(name, ""); volume.IsARN(name) {
		return name, ""
	}
	if _, rest, isURI := strings.Cut(name, "://"); isURI {
		name = bucketARN.ReplaceAllString(rest, "")
	}
	bucket, prefix, _ = strings.Cut(name, "/")
	return bucket, prefix
}

// hidden reports whether this is an access point. Its bucket is unknown, so only prefixes can be compared.
func (at place) hidden() bool {
	return volume.IsARN(at.bucket) || strings.HasSuffix(at.bucket, "-s3alias")
}

// inside reports whether a volume at this place would lose data if the location were deleted.
func (at place) inside(location class.Location) bool {
	return (strings.EqualFold(at.bucket, location.Bucket) || at.hidden() && !location.OwnBucket()) && strings.HasPrefix(at.prefix, location.Prefix)
}

// overlaps reports whether a new volume at the location would share keys with a volume at this
// place. A volume on the whole of a shared bucket does not count: it is an admin's view of all claims.
func (at place) overlaps(location class.Location) bool {
	return at.inside(location) ||
		strings.EqualFold(at.bucket, location.Bucket) && at.prefix != "" && strings.HasPrefix(location.Prefix, at.prefix)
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
