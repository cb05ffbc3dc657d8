package e2e

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/kubernetes-csi/csi-test/v5/pkg/sanity"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

// csiAddress gives node1's CSI socket a path that is short enough to connect to.
func csiAddress() string {
	GinkgoHelper()
	link := filepath.Join(GinkgoT().TempDir(), "csi")
	Expect(os.Symlink(f.Node1.Path(pluginDir+"/csi.sock"), link)).To(Succeed())
	return "unix://" + link
}

func nodeClient() csi.NodeClient { return csi.NewNodeClient(connectTo(csiAddress())) }

func connectTo(address string) *grpc.ClientConn {
	GinkgoHelper()
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(conn.Close)
	return conn
}

// publishRequestOf is the request that the kubelet sends for a pod's static volume.
func publishRequestOf(pod *corev1.Pod, volume *framework.Volume) *csi.NodePublishVolumeRequest {
	return &csi.NodePublishVolumeRequest{
		VolumeId: volume.PV.Spec.CSI.VolumeHandle, TargetPath: targetOf(pod, volume),
		VolumeCapability: &csi.VolumeCapability{
			AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{MountFlags: volume.PV.Spec.MountOptions}},
			AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER},
		},
		VolumeContext: map[string]string{
			"bucketName": volume.Bucket, "csi.storage.k8s.io/pod.uid": string(pod.UID), "csi.storage.k8s.io/pod.namespace": pod.Namespace,
		},
	}
}

func unpublish(ctx context.Context, node csi.NodeClient, request *csi.NodePublishVolumeRequest) {
	GinkgoHelper()
	Expect(node.NodeUnpublishVolume(ctx, &csi.NodeUnpublishVolumeRequest{VolumeId: request.GetVolumeId(), TargetPath: request.GetTargetPath()})).
		Error().NotTo(HaveOccurred())
	Expect(os.Lstat(f.Node1.Path(request.GetTargetPath()))).Error().To(MatchError(os.ErrNotExist))
}

// sourcesAt returns the source of each FUSE mount at a path on node1.
func sourcesAt(path string) []string {
	GinkgoHelper()
	mounts, err := f.Node1.FUSEMounts()
	Expect(err).NotTo(HaveOccurred())
	var sources []string
	for _, mount := range mounts {
		if mount.Mountpoint == path {
			sources = append(sources, mount.Source)
		}
	}
	return sources
}

// noController answers the one question that csi-sanity puts to a Controller service before every node spec.
type noController struct {
	csi.UnimplementedControllerServer
}

func (noController) ControllerGetCapabilities(context.Context, *csi.ControllerGetCapabilitiesRequest) (*csi.ControllerGetCapabilitiesResponse, error) {
	none := &csi.ControllerServiceCapability{Type: &csi.ControllerServiceCapability_Rpc{Rpc: &csi.ControllerServiceCapability_RPC{}}}
	return &csi.ControllerGetCapabilitiesResponse{Capabilities: []*csi.ControllerServiceCapability{none}}, nil
}

var _ = Describe("The CSI node service", Ordered, func() {
	// The provisioner is no CSI service, so csi-sanity's specs that need the Controller service do
	// not apply. It skips for itself those of staging and expansion on the node.
	Describe("csi-sanity", func() {
		config := sanity.NewTestConfig()
		// The suite gets connections and no addresses. When it connects by itself, it can miss that it has, and time out.
		suite := sanity.GinkgoTest(&config)
		var standIn *grpc.ClientConn
		BeforeAll(func() {
			dir := GinkgoT().TempDir()
			config.TargetPath, config.StagingPath = dir+"/target", dir+"/staging"
			suite.Conn, standIn = connectTo(csiAddress()), connectTo("unix://"+dir+"/controller")
			listener, err := net.Listen("unix", dir+"/controller")
			Expect(err).NotTo(HaveOccurred())
			server := grpc.NewServer()
			csi.RegisterControllerServer(server, noController{})
			go func() { _ = server.Serve(listener) }()
			DeferCleanup(server.Stop)
		})
		BeforeEach(func() {
			switch text := CurrentSpecReport().FullText(); {
			case strings.Contains(text, "Identity Service"):
				suite.ControllerConn = suite.Conn // These specs call the controller's connection.
			case strings.Contains(text, "Node Service") && !strings.HasSuffix(text, "should remove target path") && !strings.HasSuffix(text, "on the specified path"):
				suite.ControllerConn = standIn
			default:
				Skip("it needs the Controller service")
			}
		})
	})

	It("takes a repeated publish and unpublish, and unpublishes a target that is missing or dead", func(ctx context.Context) {
		proxy := f.StartProxy()
		reader, volume := startReader("reader", framework.WithEndpoint(proxy.URL))
		dead := f.StartPod("dead", framework.OnNode(f.Node1), framework.Mount(volume))
		node, request := nodeClient(), publishRequestOf(reader, volume)
		for range 2 {
			Expect(node.NodePublishVolume(ctx, request)).Error().NotTo(HaveOccurred())
		}
		Expect(sourcesAt(request.GetTargetPath())).To(HaveLen(1))

		By("taking an access mode that was edited since")
		request.VolumeCapability.AccessMode.Mode = csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
		Expect(node.NodePublishVolume(ctx, request)).Error().NotTo(HaveOccurred())

		By("refusing other rights for the same target")
		request.Readonly = true
		Expect(node.NodePublishVolume(ctx, request)).Error().To(WithTransform(status.Code, Equal(codes.AlreadyExists)))

		By("reporting a dead target as published, so that the kubelet keeps its records")
		proxy.Cut()
		killEngine(f.MountPodOf(reader))
		f.WaitForEvent(dead, names.ReasonRepairFailed)
		request = publishRequestOf(dead, volume)
		Expect(node.NodePublishVolume(ctx, request)).Error().NotTo(HaveOccurred())

		f.Stop(f.Node1.Kubelet()) // It would publish the target again.
		unpublish(ctx, node, request)
		unpublish(ctx, node, request)
		f.Start(f.Node1.Kubelet())
		proxy.Restore()
		f.WaitForProgress(reader)
		expectNothingMounted(reader, dead)
	})

	It("leaves another driver's target alone, and unmounts it when its pod goes", func(ctx context.Context) {
		ours, volume := startReader("ours")
		theirs := f.StartPod("theirs", framework.OnNode(f.Node1), framework.Mount(volume))
		node, request := nodeClient(), publishRequestOf(theirs, volume)
		target := request.GetTargetPath()

		By("putting a mount that is named as AWS's driver names them in place of ours")
		f.Stop(f.Node1.Kubelet())
		unpublish(ctx, node, request)
		Expect(f.Node1.Run("sh", "-ec", `mkdir "$1"; exec 3<>/dev/fuse
			mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0,allow_other mountpoint-s3 "$1"`, "-", target)).Error().NotTo(HaveOccurred())
		f.Start(f.Node1.Kubelet())
		f.Node1.WaitForKubelet()

		Expect(node.NodePublishVolume(ctx, request)).Error().NotTo(HaveOccurred())
		crash(ours)
		f.WaitForEvent(ours, names.ReasonMountRepaired)
		Expect(sourcesAt(target)).To(ConsistOf("mountpoint-s3"))
		expectNothingMounted(theirs, ours)
	})
})
