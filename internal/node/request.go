package node

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/credentials"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/lifecycle"
)

// Keys that the kubelet adds to a volume's attributes.
const (
	kubeletPrefix     = "csi.storage.k8s.io/"
	keyPodUID         = kubeletPrefix + "pod.uid"
	keyPodNamespace   = kubeletPrefix + "pod.namespace"
	keyServiceAccount = kubeletPrefix + "serviceAccount.name"
	keyEphemeral      = kubeletPrefix + "ephemeral"
)

// publishRequest is a NodePublishVolumeRequest that is well formed.
type publishRequest struct {
	path   string
	podUID types.UID
	// readOnly follows from podReadOnly, which is what the pod asks for, or from the access mode.
	readOnly, podReadOnly bool
	// source is the volume as the kubelet sees it, without the cluster's defaults.
	source      v1alpha1.MountSource
	credentials credentials.Request
}

// checkTarget refuses a path that is not a CSI target of this kubelet, since it is to be mounted on or unmounted.
func checkTarget(podsDir, volumeID, path string) error {
	switch {
	case volumeID == "":
		return status.Error(codes.InvalidArgument, "the request has no volume id")
	case path == "":
		return status.Error(codes.InvalidArgument, "the request has no target path")
	case path != filepath.Clean(path) || lifecycle.PodOfPath(podsDir, path) == "" || filepath.Base(path) != "mount":
		return status.Errorf(codes.InvalidArgument, "target %s is not a pod's volume under %s; spec.node.kubeletDir must be the kubelet's root directory", path, podsDir)
	default:
		return nil
	}
}

func parsePublish(podsDir string, req *csi.NodePublishVolumeRequest) (*publishRequest, error) {
	if err := checkTarget(podsDir, req.GetVolumeId(), req.GetTargetPath()); err != nil {
		return nil, err
	}
	capability, attributes := req.GetVolumeCapability(), req.GetVolumeContext()
	switch {
	case capability == nil:
		return nil, status.Error(codes.InvalidArgument, "the request has no volume capability")
	case capability.GetMount() == nil:
		return nil, status.Error(codes.FailedPrecondition, "a bucket cannot be a block device; set volumeMode: Filesystem")
	case types.UID(attributes[keyPodUID]) != lifecycle.PodOfPath(podsDir, req.GetTargetPath()):
		return nil, status.Error(codes.InvalidArgument, "the request does not name the target's pod; the CSIDriver must have podInfoOnMount: true")
	}
	mode := capability.GetAccessMode().GetMode()
	r := &publishRequest{
		path: req.GetTargetPath(), podUID: types.UID(attributes[keyPodUID]), podReadOnly: req.GetReadonly(),
		readOnly: req.GetReadonly() || mode == csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY ||
			mode == csi.VolumeCapability_AccessMode_SINGLE_NODE_READER_ONLY,
		source: v1alpha1.MountSource{
			VolumeName: filepath.Base(filepath.Dir(req.GetTargetPath())), VolumeHandle: req.GetVolumeId(),
			Inline: attributes[keyEphemeral] == "true", Attributes: ownAttributes(attributes),
			MountOptions: capability.GetMount().GetMountFlags(),
		},
		credentials: credentials.Request{Secrets: req.GetSecrets(), VolumeContext: attributes},
	}
	if text := capability.GetMount().GetVolumeMountGroup(); text != "" {
		group, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return nil, status.Errorf(codes.InvalidArgument, "fsGroup %q is not a number", text)
		}
		r.source.FSGroup = &group
	}
	return r, nil
}

func ownAttributes(attributes map[string]string) map[string]string {
	own := maps.Clone(attributes)
	maps.DeleteFunc(own, func(key, _ string) bool { return strings.HasPrefix(key, kubeletPrefix) })
	return own
}

// assignment returns the S3Mount on which the controller has put this pod's volume, or nil. While
// a pod moves it is on two: the one that has claimed it wins, and else the newer.
func (r *publishRequest) assignment(mounts []v1alpha1.S3Mount) *v1alpha1.S3Mount {
	var found *v1alpha1.S3Mount
	for i := range mounts {
		m := &mounts[i]
		if m.Spec.Workload(r.podUID) == nil || m.Spec.Source.VolumeName != r.source.VolumeName || m.Spec.Source.Inline != r.source.Inline {
			continue
		}
		if slices.Contains(m.Status.Published, r.podUID) {
			return m
		}
		if found == nil || found.CreationTimestamp.Before(&m.CreationTimestamp) {
			found = m
		}
	}
	return found
}

// check refuses an assignment that would give the pod another volume or identity than the kubelet
// asks for. Mount options are not compared: they can be edited, and the kubelet is the last to notice.
func (r *publishRequest) check(m *v1alpha1.S3Mount) error {
	source, attributes := m.Spec.Source, r.credentials.VolumeContext
	var differs string
	switch identity := source.PodIdentity; {
	case source.VolumeHandle != r.source.VolumeHandle:
		differs = "volume handle"
	case !maps.Equal(ownAttributes(source.Attributes), r.source.Attributes):
		differs = "volume attributes"
	case (source.FSGroup == nil) != (r.source.FSGroup == nil) || source.FSGroup != nil && *source.FSGroup != *r.source.FSGroup:
		differs = "fsGroup"
	case m.Spec.Workload(r.podUID).Namespace != attributes[keyPodNamespace]:
		differs = "namespace"
	case identity != nil && (identity.Namespace != attributes[keyPodNamespace] || identity.ServiceAccountName != attributes[keyServiceAccount]):
		differs = "service account"
	default:
		return nil
	}
	return status.Error(codes.Aborted, fmt.Sprintf("S3Mount %s differs from the kubelet's request in its %s; if this lasts, recreate the pod", m.Name, differs))
}
