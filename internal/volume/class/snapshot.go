package class

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// AnnotationAllowCopies is set by an admin to "true" on a PersistentVolume. It lets whoever has its claim
// copy all that the provisioner's keys can read of it.
const AnnotationAllowCopies = names.Prefix + "allow-copies"

const (
	// snapshotDirectory holds a shared bucket's snapshots. No part of a claim's prefix starts with a dot.
	snapshotDirectory = ".snapshots/"
	snapshotStem      = "snapshot-"

	optionSSE          = "sse"
	optionKMSKey       = "sse-kms-key-id"
	optionEndpoint     = "endpoint-url"
	optionRegion       = "region"
	optionPathStyle    = "force-path-style"
	optionRequesterPay = "requester-pays"
	optionDualStack    = "dual-stack"
	optionOwner        = "expected-bucket-owner"
	// OptionStorageClass is the mount option that names the storage class of new objects.
	OptionStorageClass = "storage-class"
)

// roleAttributes say as which role a snapshot is reached. They stand in its handle beside the mount options.
var roleAttributes = []string{volume.AttributeRoleARN, volume.AttributeSTSEndpoint, volume.AttributeSTSRegion}

// SnapshotName names the storage, the proof and the intent record of the VolumeSnapshotContent with this UID.
func SnapshotName(content types.UID) string { return snapshotStem + string(content) }

// Snapshot is where a snapshot's objects are.
type Snapshot struct {
	Name string
	Location
	// reach has the mount options and the roleAttributes that lead to the store, and write those for new objects.
	reach, write map[string]string
}

// PlanSnapshot places a snapshot of a volume, given its VolumeSnapshotClass's parameters.
// sharesBucket says that the source's bucket has room outside the source, and outlives it.
func PlanSnapshot(name string, source *volume.Volume, sharesBucket bool, given map[string]string, s3 *v1alpha1.S3Spec) (*Snapshot, error) {
	s := &Snapshot{Name: name, Location: Location{Bucket: name}, reach: reachOf(source, s3), write: map[string]string{}}
	if sharesBucket {
		s.Bucket = source.Bucket
	}
	for _, option := range []string{optionSSE, optionKMSKey, OptionStorageClass} {
		s.write[option], _ = source.Options.Get(option)
	}
	if _, found := given[optionSSE]; found {
		delete(s.write, optionKMSKey)
	}
	own := []string{ParameterBucket, optionSSE, optionKMSKey, OptionStorageClass}
	for _, key := range slices.Sorted(maps.Keys(given)) {
		switch value := strings.TrimSpace(given[key]); {
		case strings.HasPrefix(key, reservedPrefix+"snapshotter-"): // The snapshot controller reads these.
		case !slices.Contains(own, key):
			return nil, fmt.Errorf("the parameter %q is unknown; use %s", key, cmp.Or(volume.Nearest(key, own), strings.Join(own, ", ")))
		case !isWord(value) || key == ParameterBucket && strings.Contains(value, "/"):
			return nil, fmt.Errorf("the parameter %q is %q; give one name, or remove the parameter", key, value)
		case key == ParameterBucket:
			s.Bucket = value
		default:
			s.write[key] = value
		}
	}
	if s.Bucket != name {
		s.Prefix = snapshotDirectory + name + "/"
	}
	if s.Bucket == source.Bucket {
		if !sharesBucket {
			return nil, fmt.Errorf("the bucket %q is all the source's, so a snapshot in it would not be apart from it; name another in the parameter %q, or remove that", s.Bucket, ParameterBucket)
		}
		s.reach[optionOwner], _ = source.Options.Get(optionOwner)
		if source.Options.Has(optionRequesterPay) {
			s.reach[optionRequesterPay] = "true"
		}
	} else if source.OnAWS() && !s.OwnBucket() {
		delete(s.reach, optionRegion) // The other bucket's is found out.
	}
	return s, nil
}

// isWord keeps a value from being read as more than one mount option.
func isWord(value string) bool {
	return value != "" && !strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`,"'`, r) })
}

// reachOf leaves out what is the cluster's, so that a snapshot follows spec.s3 as its source does.
func reachOf(source *volume.Volume, s3 *v1alpha1.S3Spec) map[string]string {
	reach := map[string]string{}
	if source.Endpoint != volume.CleanEndpoint(s3.Endpoint) {
		reach[optionEndpoint] = source.Endpoint
	}
	if source.Region != s3.Region {
		reach[optionRegion] = source.Region
	}
	if source.PathStyle != s3.ForcePathStyle {
		reach[optionPathStyle] = strconv.FormatBool(source.PathStyle)
	}
	if source.RoleARN != "" {
		reach[volume.AttributeRoleARN], reach[volume.AttributeSTSRegion] = source.RoleARN, source.STSRegion
		if source.STSEndpoint != s3.STSEndpoint {
			reach[volume.AttributeSTSEndpoint] = source.STSEndpoint
		}
	}
	if source.Options.Has(optionDualStack) {
		reach[optionDualStack] = "true"
	}
	return reach
}

// Handle is all that another cluster needs to find the snapshot: its URI, with mount options and its role as the query.
func (s *Snapshot) Handle() string {
	query := url.Values{}
	for option, value := range s.reach {
		if value != "" {
			query.Set(option, value)
		}
	}
	return strings.TrimSuffix("s3://"+s.Bucket+"/"+s.MountPrefix()+"?"+query.Encode(), "?")
}

// ParseSnapshot reads a handle. It accepts only places at which snapshots are made, so none can name a volume.
func ParseSnapshot(handle string) (*Snapshot, error) {
	invalid := errors.New("it is not a handle of this driver; copy status.snapshotHandle from the first VolumeSnapshotContent, which has the form " +
		"s3://BUCKET/.snapshots/snapshot-UID/ or s3://snapshot-UID/data/")
	uri, rawQuery, _ := strings.Cut(strings.TrimSpace(handle), "?")
	path, isURI := strings.CutPrefix(strings.TrimSuffix(uri, "/"), "s3://")
	s := &Snapshot{reach: map[string]string{}}
	var shared bool
	if s.Bucket, s.Name, shared = strings.Cut(path, "/"+snapshotDirectory); shared {
		s.Prefix = snapshotDirectory + s.Name + "/"
	} else {
		s.Bucket = strings.TrimSuffix(path, "/"+strings.TrimSuffix(DataPrefix, "/"))
		s.Name = s.Bucket
	}
	query, err := url.ParseQuery(rawQuery)
	if err != nil || !isURI || !isWord(s.Bucket) || !strings.HasPrefix(s.Name, snapshotStem) || checkBucketName(s.Name) != nil {
		return nil, invalid
	}
	for option := range query {
		isOption := slices.Contains([]string{optionEndpoint, optionRegion, optionPathStyle, optionDualStack, optionRequesterPay, optionOwner}, option) && isWord(query.Get(option))
		if !isOption && !slices.Contains(roleAttributes, option) {
			return nil, invalid
		}
		s.reach[option] = query.Get(option)
	}
	return s, nil
}

// Volume describes the snapshot's storage as the provisioner describes a claim's. It is never created.
// secret is nil for the driver's identity.
func (s *Snapshot) Volume(driverName string, secret *corev1.SecretReference) *corev1.PersistentVolume {
	pv := &corev1.PersistentVolume{}
	pv.Name, pv.Annotations = s.Name, annotationsOf(driverName, s.Location, secret)
	pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{
		Driver: driverName, VolumeHandle: s.Handle(), VolumeAttributes: map[string]string{volume.AttributeBucketName: s.Bucket},
	}
	pv.Spec.MountOptions = []string{optionPrefix + "=" + s.MountPrefix()}
	for _, options := range []map[string]string{s.reach, s.write} {
		for _, option := range slices.Sorted(maps.Keys(options)) {
			switch {
			case options[option] == "":
			case slices.Contains(roleAttributes, option):
				pv.Spec.CSI.VolumeAttributes[option] = options[option]
			default:
				pv.Spec.MountOptions = append(pv.Spec.MountOptions, option+"="+options[option])
			}
		}
	}
	return pv
}
