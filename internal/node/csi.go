package node

import (
	"context"
	"errors"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/fuse"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/lifecycle"
	"github.com/mountpoint-operator/mountpoint-operator/internal/version"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	// assignmentTimeout bounds the wait for the controller. The kubelet cannot tear down a pod
	// while a call is open, and a pod that is deleted early never gets an assignment.
	assignmentTimeout = 10 * time.Second
	// publishTimeout ends a call before the kubelet does, so that its event has the reason.
	publishTimeout = 100 * time.Second
)

// service is the CSI Identity and Node services.
type service struct {
	csi.UnimplementedIdentityServer
	csi.UnimplementedNodeServer
	*Plugin
}

func (s service) GetPluginInfo(context.Context, *csi.GetPluginInfoRequest) (*csi.GetPluginInfoResponse, error) {
	return &csi.GetPluginInfoResponse{Name: s.DriverName, VendorVersion: version.Version}, nil
}

func (service) GetPluginCapabilities(context.Context, *csi.GetPluginCapabilitiesRequest) (*csi.GetPluginCapabilitiesResponse, error) {
	return &csi.GetPluginCapabilitiesResponse{}, nil
}

func (s service) Probe(context.Context, *csi.ProbeRequest) (*csi.ProbeResponse, error) {
	s.mounts.inUse() // This hangs if the lock that every call needs is stuck.
	return &csi.ProbeResponse{Ready: wrapperspb.Bool(true)}, nil
}

func (s service) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: s.NodeName}, nil
}

func (service) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	// With this the kubelet passes fsGroup on, and does not walk the bucket to chown it.
	group := &csi.NodeServiceCapability_RPC{Type: csi.NodeServiceCapability_RPC_VOLUME_MOUNT_GROUP}
	stats := &csi.NodeServiceCapability_RPC{Type: csi.NodeServiceCapability_RPC_GET_VOLUME_STATS}
	return &csi.NodeGetCapabilitiesResponse{
		Capabilities: []*csi.NodeServiceCapability{{Type: &csi.NodeServiceCapability_Rpc{Rpc: group}}, {Type: &csi.NodeServiceCapability_Rpc{Rpc: stats}}},
	}, nil
}

func (s service) NodePublishVolume(ctx context.Context, req *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	r, err := parsePublish(s.dirs.pods, req)
	if err != nil {
		return nil, err
	}
	table, err := handover.OwnTable()
	if err != nil {
		return nil, status.Error(codes.Unavailable, err.Error())
	}
	if table.At(r.path) != nil {
		return &csi.NodePublishVolumeResponse{}, s.republish(r)
	}
	began := time.Now()
	if err := s.publish(ctx, r); err != nil {
		return nil, err
	}
	s.metrics.duration.Observe(time.Since(began).Seconds())
	return &csi.NodePublishVolumeResponse{}, nil
}

// republish answers for a target that is mounted. Trouble goes to events, since after an error the
// kubelet may forget the volume. A target that another driver mounted is left as it is.
func (p *Plugin) republish(r *publishRequest) error {
	name, mounted, ours := p.mounts.withTarget(r.path)
	if !ours {
		return nil
	}
	// The access mode is not compared: it is the PV's, which can be edited under a running pod.
	if mounted.VolumeID != r.source.VolumeHandle || r.podReadOnly && !mounted.ReadOnly[r.path] {
		return status.Errorf(codes.AlreadyExists, "%s is already published, with another volume or other rights", r.path)
	}
	p.mounts.post(name, lifecycle.Republish{Path: r.path, Request: r.credentials})
	return nil
}

func (p *Plugin) publish(ctx context.Context, r *publishRequest) error {
	ctx, cancel := context.WithTimeout(ctx, publishTimeout)
	defer cancel()
	for {
		name, err := p.awaitAssignment(ctx, r)
		if err != nil {
			return err
		}
		reply := make(chan error, 1)
		p.mounts.post(name, lifecycle.Publish{Path: r.path, Pod: r.podUID, ReadOnly: r.readOnly, Request: r.credentials, Reply: reply})
		err = await(ctx, reply)
		if err != nil && ctx.Err() != nil {
			p.mounts.post(name, lifecycle.Withdraw{Reply: reply})
			p.metrics.failures.WithLabelValues(names.ReasonWaitingForMountPod).Inc()
			return status.Error(codes.DeadlineExceeded, "the volume is not mounted yet: "+p.mounts.summary(name).Waiting)
		}
		if !errors.Is(err, lifecycle.ErrReassigned) {
			return err
		}
	}
}

// await returns the mount's reply to a call.
func await(ctx context.Context, reply <-chan error) error {
	select {
	case err := <-reply:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// awaitAssignment waits on the watch until the controller has put the pod on an S3Mount.
func (p *Plugin) awaitAssignment(ctx context.Context, r *publishRequest) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, assignmentTimeout)
	defer cancel()
	for {
		changed := p.mounts.anyChange()
		if p.api.tearingDown() {
			return "", lifecycle.ErrTearingDown
		}
		if m := r.assignment(p.api.mounts(ctx)); m != nil {
			return m.Name, r.check(m)
		}
		if err := p.refusal(r); err != nil {
			p.metrics.failures.WithLabelValues(failureInvalid).Inc()
			return "", status.Error(codes.InvalidArgument, err.Error())
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return "", status.Error(codes.Unavailable,
				"the controller has made no S3Mount for this pod's volume; see the pod's other events, and check that the controller is running")
		}
	}
}

// refusal returns why the controller will never assign the volume, if the request shows that.
func (p *Plugin) refusal(r *publishRequest) error {
	cluster := p.api.cluster()
	if cluster == nil {
		return nil
	}
	return r.refusal(&cluster.Spec)
}

func (r *publishRequest) refusal(spec *v1alpha1.MountpointClusterSpec) error {
	if r.source.Inline && !spec.InlineVolumes {
		return errors.New("inline volumes are off; use a claim, or ask an admin to set spec.inlineVolumes in the MountpointCluster")
	}
	if r.source.Inline {
		return nil // The request does not show the Secret's name; the controller's event has the cause.
	}
	source := r.source
	source.Engine, source.S3, source.ReadOnly = spec.Engine, spec.S3, r.readOnly
	// Nor does it show which Secret a PersistentVolume names, so take it to be a fitting one.
	source.SecretRef = &corev1.SecretReference{Namespace: source.Attributes[volume.AttributeTeam]}
	_, err := volume.Parse(source)
	return err
}

func (s service) NodeUnpublishVolume(ctx context.Context, req *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	path := req.GetTargetPath()
	if err := checkTarget(s.dirs.pods, req.GetVolumeId(), path); err != nil {
		return nil, err
	}
	if name, _, ours := s.mounts.withTarget(path); ours {
		reply := make(chan error, 1)
		s.mounts.post(name, lifecycle.Unpublish{Path: path, Reply: reply})
		if err := await(ctx, reply); ctx.Err() != nil {
			return nil, status.Error(codes.DeadlineExceeded, "the volume's uploads have not finished")
		} else if err != nil {
			return nil, status.Error(codes.Internal, err.Error())
		}
	}
	// What is left is a target that is missing, bare after a reboot, or another driver's.
	if err := fuse.Remove(path); err != nil {
		return nil, status.Error(codes.Internal, err.Error())
	}
	return &csi.NodeUnpublishVolumeResponse{}, nil
}
