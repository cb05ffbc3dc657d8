package provisioner

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

const (
	kindClaim    = "PersistentVolumeClaim"
	kindSnapshot = "VolumeSnapshot"
	kindContent  = "VolumeSnapshotContent"
)

// origin is what a copy is made from. It is kept in the intent record, so that the copy goes on
// from the same storage when its object is deleted, or another gets the name.
type origin struct {
	Kind string    `json:"kind"`
	Name string    `json:"name"`
	UID  types.UID `json:"uid"`
	// Size is the least that a copy may request.
	Size   int64                    `json:"size"`
	Volume *corev1.PersistentVolume `json:"volume"`
}

func (o *origin) String() string {
	if o.Kind == kindClaim {
		return fmt.Sprintf("the claim %q", o.Name)
	}
	return fmt.Sprintf("the snapshot %q", o.Name)
}

// dataSourceOf returns nil for a claim that starts empty, or that is a populator's.
func dataSourceOf(claim *corev1.PersistentVolumeClaim) *corev1.TypedObjectReference {
	switch local := claim.Spec.DataSource; {
	case populatorKind(claim) != "":
		return nil
	case claim.Spec.DataSourceRef == nil && local != nil:
		return &corev1.TypedObjectReference{APIGroup: local.APIGroup, Kind: local.Kind, Name: local.Name}
	}
	return claim.Spec.DataSourceRef
}

// originOf finds a claim's data source, and checks that the claim may have it.
func (p *provisioner) originOf(ctx context.Context, claim *corev1.PersistentVolumeClaim, driverName string) (*origin, error) {
	ref := dataSourceOf(claim)
	if other := ptr.Deref(ref.Namespace, ""); other != "" && other != claim.Namespace {
		return nil, refusal{because("the data source is in the namespace %q, and nothing is copied from one namespace to another", other).
			WithFix(problem.User, "create the claim in that namespace, or ask an admin to import a snapshot of it into this one")}
	}
	lookUp := p.claimOrigin
	if ref.Kind != kindClaim {
		lookUp = p.snapshotOrigin
	}
	from, err := lookUp(ctx, claim.Namespace, ref.Name, driverName)
	if err != nil {
		return nil, err
	}
	if request := claim.Spec.Resources.Requests.Storage(); request.CmpInt64(from.Size) < 0 {
		needed := resource.NewQuantity(from.Size, resource.BinarySI)
		return nil, refusal{because("the claim requests %s, which is less than the %s of %s", request, needed, from).
			WithFix(problem.User, "create it again with a request of at least %s", needed)}
	}
	return from, nil
}

func (p *provisioner) claimOrigin(ctx context.Context, namespace, name, driverName string) (*origin, error) {
	claim, err := find[corev1.PersistentVolumeClaim](ctx, p.live, namespace, name)
	if err != nil {
		return nil, err
	}
	if claim == nil {
		return nil, because("the source claim %q does not exist in the namespace %q", name, namespace).
			WithFix(problem.User, "create it, or name another source")
	}
	var pv *corev1.PersistentVolume
	if claim.Spec.VolumeName != "" {
		if pv, err = find[corev1.PersistentVolume](ctx, p.live, "", claim.Spec.VolumeName); err != nil {
			return nil, err
		}
	}
	// Anybody can write another's volume into a claim. Only the volume's own word counts.
	if pv == nil || pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.UID != claim.UID {
		return nil, because("the source claim %q is not bound", name).
			WithFix(problem.User, "the copy starts once it is, and its events say what it waits for")
	}
	if pv.Spec.CSI == nil || pv.Spec.CSI.Driver != driverName {
		return nil, refusal{because("the source claim %q is not a volume of the driver %s", name, driverName).
			WithFix(problem.User, "create a claim without a data source, and copy the files with a pod that mounts both")}
	}
	if class.TeamOf(pv) != "" {
		return nil, refusal{because("the source claim %q names an existing bucket, which only its team's identity may read, and a copy is made with the provisioner's", name).
			WithFix(problem.User, "create a claim without a data source, and copy the files with a pod that mounts both")}
	}
	kept := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: pv.Name, Annotations: pv.Annotations}, Spec: pv.Spec}
	delete(kept.Annotations, corev1.LastAppliedConfigAnnotation)
	return &origin{Kind: kindClaim, Name: name, UID: claim.UID, Size: claim.Spec.Resources.Requests.Storage().Value(), Volume: kept}, nil
}

func (p *provisioner) snapshotOrigin(ctx context.Context, namespace, name, driverName string) (*origin, error) {
	snapshot, err := find[snapshotv1.VolumeSnapshot](ctx, p.live, namespace, name)
	switch {
	case meta.IsNoMatchError(err):
		return nil, because("the data source is a VolumeSnapshot, and the cluster does not know that kind").
			WithFix(problem.Admin, "install the snapshot CRDs and the snapshot controller")
	case err != nil:
		return nil, err
	case snapshot == nil:
		return nil, because("the snapshot %q does not exist in the namespace %q", name, namespace).
			WithFix(problem.User, "create it, or name another source")
	}
	var content *snapshotv1.VolumeSnapshotContent
	if bound := ptr.Deref(snapshot.Status, snapshotv1.VolumeSnapshotStatus{}).BoundVolumeSnapshotContentName; ptr.Deref(bound, "") != "" {
		if content, err = find[snapshotv1.VolumeSnapshotContent](ctx, p.live, "", *bound); err != nil {
			return nil, err
		}
	}
	switch {
	case content == nil || content.Spec.VolumeSnapshotRef.UID != snapshot.UID || !isReady(content):
		return nil, because("the snapshot %q is not ready", name).
			WithFix(problem.User, "the restore starts once it is, and its status and events say what it waits for")
	case content.Spec.Driver != driverName:
		return nil, refusal{because("the snapshot %q was made by the driver %s", name, content.Spec.Driver).
			WithFix(problem.User, "restore it with a class of that driver")}
	case content.DeletionTimestamp != nil:
		return nil, because("the snapshot %q is being deleted", name).WithFix(problem.User, "delete this claim, and name another source")
	}
	pv, err := storageOfContent(content)
	if err != nil {
		return nil, err
	}
	return &origin{Kind: kindSnapshot, Name: name, UID: content.UID, Size: ptr.Deref(content.Status.RestoreSize, 0), Volume: pv}, nil
}

// reader is a copy's source, opened.
type reader struct {
	objects *store.Bucket
	place
	// foreign says that the keys which copy are not those which mount the source, and may reach further.
	foreign bool
}

// openOrigin opens a source for the copy to a planned volume, as an identity that the source's users already have.
func (p *provisioner) openOrigin(ctx context.Context, from *origin, target *corev1.PersistentVolume, spec *v1alpha1.MountpointClusterSpec) (*reader, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	source, err := parseAnyEngine(from.Volume, spec)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be copied: %w", from, err)
	}
	if source.FormerPrefix != "" {
		return nil, because("%s has a URI as its prefix, so its files can be in either of two places", from).
			WithFix(problem.Admin, "give it the prefix that its pods' events name")
	}
	to, err := parseForStore(target, spec)
	if err != nil {
		return nil, err
	}
	if err := checkDestination(target, to, spec); err != nil {
		return nil, err
	}
	if !sameStore(source, to) {
		return nil, because("%s is at %s and the new volume would be at %s, but a copy is made inside one store", from, cmp.Or(source.Endpoint, "AWS"), cmp.Or(to.Endpoint, "AWS")).
			WithFix(problem.User, "use a class with the source's endpoint, or copy the files with a pod that mounts both")
	}
	writer := class.ProvisionerSecret(target)
	secret, unsigned, err := readingIdentity(from, source, writer, spec)
	if err != nil {
		return nil, err
	}
	if readByWriter(from, spec) {
		source.RoleARN, source.STSEndpoint, source.STSRegion = to.RoleARN, to.STSEndpoint, to.STSRegion
	}
	r := &reader{
		place:   place{bucket: source.Bucket, prefix: source.Prefix},
		foreign: unsigned || !ptr.Equal(secret, writer) || store.RoleOf(source) != store.RoleOf(to),
	}
	source.Anonymous = unsigned
	if r.objects, err = p.connect(ctx, source, secret, spec); err != nil && r.foreign {
		return nil, because("%s is mounted with keys of its own, and is copied only as far as they can read, but %v", from, problem.From(err, "").Error()).
			WithFix(problem.Admin, "or vouch for the volume: %s", allowCopies(from))
	}
	if err == nil {
		_, err = r.objects.Probe(ctx, r.prefix)
	}
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read: %w", from, err)
	}
	return r, nil
}

// readingIdentity returns whose rights limit a copy: a Secret's, the driver's for nil, or nobody's.
// All that lies in storage which was made for a claim is that claim's. A static volume shows only what its keys can read.
func readingIdentity(from *origin, source *volume.Volume, writer *corev1.SecretReference, spec *v1alpha1.MountpointClusterSpec) (secret *corev1.SecretReference, unsigned bool, err error) {
	switch {
	case from.Volume.Annotations[class.AnnotationAllowCopies] == "true":
		return writer, false, nil
	case source.Anonymous:
		return nil, true, nil
	case source.PodIdentity:
		return nil, false, because("%s is mounted as its pods' identity, so the provisioner cannot tell what its users may read", from).
			WithFix(problem.Admin, "copy the files with a pod that mounts both, or vouch for the volume: %s", allowCopies(from))
	case madeHere(from.Volume, spec):
		return writer, false, nil
	}
	return from.Volume.Spec.CSI.NodePublishSecretRef, false, nil
}

// readByWriter reports whether the target's role goes with the identity that readingIdentity has chosen, and not the source's.
func readByWriter(from *origin, spec *v1alpha1.MountpointClusterSpec) bool {
	return from.Volume.Annotations[class.AnnotationAllowCopies] == "true" || madeHere(from.Volume, spec)
}

// madeHere reports whether a volume mounts the storage that a provisioner made for it.
func madeHere(pv *corev1.PersistentVolume, spec *v1alpha1.MountpointClusterSpec) bool {
	_, err := parseForStore(pv, spec)
	return err == nil && class.Provisioned(pv, spec.DriverName)
}

func allowCopies(from *origin) string {
	return fmt.Sprintf("kubectl annotate pv %s %s=true", from.Volume.Name, class.AnnotationAllowCopies)
}

func sameStore(a, b *volume.Volume) bool {
	return a.OnAWS() && b.OnAWS() || plainEndpoint(a.Endpoint) == plainEndpoint(b.Endpoint)
}

func plainEndpoint(endpoint string) string {
	u, err := url.Parse(endpoint)
	if err != nil {
		return endpoint
	}
	u.Host = strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	return u.String()
}
