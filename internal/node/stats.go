package node

import (
	"context"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// maxObjects stands for the number of inodes. A bucket has no limit, and alerts divide by it.
const maxObjects = 1 << 40

// NodeGetVolumeStats answers from the S3Mount in the cache. It touches neither the store nor the mount, which may be frozen.
func (s service) NodeGetVolumeStats(ctx context.Context, req *csi.NodeGetVolumeStatsRequest) (*csi.NodeGetVolumeStatsResponse, error) {
	if req.GetVolumeId() == "" || req.GetVolumePath() == "" {
		return nil, status.Error(codes.InvalidArgument, "the request needs a volume id and a volume path")
	}
	name, mounted, ours := s.mounts.withTarget(req.GetVolumePath())
	if !ours || mounted.VolumeID != req.GetVolumeId() {
		return nil, status.Errorf(codes.NotFound, "this driver has not published volume %s at %s", req.GetVolumeId(), req.GetVolumePath())
	}
	return &csi.NodeGetVolumeStatsResponse{Usage: statsOf(s.api.mount(ctx, name))}, nil
}

// statsOf is empty for a volume that is not counted, or whose last count has failed. The kubelet then reports nothing.
func statsOf(mount *v1alpha1.S3Mount) []*csi.VolumeUsage {
	if mount == nil || mount.Spec.Usage == nil || mount.Spec.Usage.Problem != "" {
		return nil
	}
	usage := mount.Spec.Usage
	return []*csi.VolumeUsage{
		{Unit: csi.VolumeUsage_BYTES, Total: usage.Capacity, Used: usage.Bytes, Available: max(usage.Capacity-usage.Bytes, 0)},
		{Unit: csi.VolumeUsage_INODES, Total: maxObjects, Used: usage.Objects, Available: max(maxObjects-usage.Objects, 0)},
	}
}
