package explain

import (
	"cmp"
	"fmt"
	"net/url"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

func (q *inquiry) checkVolume() finding {
	cluster := q.evidence.Cluster
	if q.Volume.CSI == nil && !q.bound() {
		return finding{}
	}
	if err := cmp.Or(q.PV.Err, cluster.Err); err != nil {
		return unseen(err)
	}
	if twice, found := q.listedTwice(); found {
		return brokenBy(twice, "")
	}
	switch twin := q.twin(); {
	case q.Volume.CSI == nil && q.PV.Missing():
		return broken("ClaimLost", fmt.Sprintf("PersistentVolume %s does not exist", q.sourceName()), "create it again, with the same bucket and prefix")
	case q.Volume.CSI != nil && !cluster.Value.Spec.InlineVolumes && !started(q.pod):
		return broken(names.ReasonInlineVolumesOff, "the pod has an inline csi volume, and those are turned off",
			"use a claim, or have spec.inlineVolumes set in the MountpointCluster")
	case twin != nil:
		return broken(names.ReasonDuplicateHandle, fmt.Sprintf("PersistentVolumes %s and %s have the same volumeHandle %q, so the kubelet mounts only one of them",
			q.sourceName(), twin.sourceName(), q.PV.Value.Spec.CSI.VolumeHandle), "create one of them again with a volumeHandle of its own")
	}
	source := q.source(&cluster.Value.Spec)
	parsed, err := volume.Parse(source)
	if err == nil && source.Inline && !started(q.pod) && !q.published() {
		err = parsed.CheckNew()
	}
	if err != nil {
		invalid := problem.From(err, names.ReasonInvalidVolume)
		invalid.Cause = fmt.Sprintf("volume %s cannot be mounted: %s", q.sourceName(), invalid.Cause)
		return brokenBy(invalid, fixVolume)
	}
	for _, warning := range parsed.Warnings {
		q.note("%s", warning)
	}
	q.chain.Identity = q.intendedIdentity(source, parsed)
	return q.toldOr(LinkVolume, fine("%s", describe(parsed)), reasonSecretMissing)
}

// source returns what the pod has mounted, or else what it would get from the volume as it is now.
func (q *inquiry) source(spec *v1alpha1.MountpointClusterSpec) v1alpha1.MountSource {
	switch {
	case q.published():
		return q.Mount.Value.Spec.Source
	case q.Volume.CSI != nil:
		return volume.SourceOfInline(q.pod, &q.Volume, spec)
	default:
		return volume.SourceOfPV(q.PV.Value, spec)
	}
}

// twin returns another PersistentVolume of the pod that the kubelet takes for this one, or nil.
func (q *inquiry) twin() *Use {
	if q.pod == nil || q.PV.Value == nil {
		return nil
	}
	own := q.PV.Value
	for _, other := range q.Workload.Uses {
		if pv := other.PV.Value; pv != nil && pv.Name != own.Name && pv.Spec.CSI != nil &&
			pv.Spec.CSI.Driver == own.Spec.CSI.Driver && pv.Spec.CSI.VolumeHandle == own.Spec.CSI.VolumeHandle {
			return other
		}
	}
	return nil
}

func describe(v *volume.Volume) string {
	text := "s3://" + v.Bucket + "/" + v.Prefix
	if endpoint, err := url.Parse(v.Endpoint); err == nil && v.Endpoint != "" {
		text += " at " + endpoint.Redacted()
	}
	if v.ReadOnly {
		text += ", read-only"
	}
	return text
}

// intendedIdentity stands in until the plugin reports the identity that it uses.
func (q *inquiry) intendedIdentity(source v1alpha1.MountSource, v *volume.Volume) string {
	switch {
	case v.Anonymous:
		return "anonymous (no-sign-request)"
	case v.PodIdentity && q.pod != nil:
		return "service account " + q.pod.Namespace + "/" + cmp.Or(q.pod.Spec.ServiceAccountName, "default")
	case v.PodIdentity:
		return "each pod's service account"
	case source.SecretRef != nil:
		return "Secret " + source.SecretRef.Namespace + "/" + source.SecretRef.Name
	case source.S3.CredentialsSecret != "":
		return "the driver's Secret " + source.S3.CredentialsSecret
	default:
		return "the driver's service account, or else the node's role"
	}
}
