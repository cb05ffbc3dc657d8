package e2e

import (
	"context"
	"net"
	"os"
	"path/filepath"

	"github.com/container-storage-interface/spec/lib/go/csi"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

// The paths that AWS's driver has, and that ours would take under the same name.
const (
	foreignSocket       = "/var/lib/kubelet/plugins/" + framework.DriverName + "/csi.sock"
	foreignRegistration = "/var/lib/kubelet/plugins_registry/" + framework.DriverName + "-reg.sock"
)

// foreignDriver is the least that a kubelet takes for a CSI driver. Its volumes hold one file.
type foreignDriver struct {
	csi.UnimplementedNodeServer
	registration.UnimplementedRegistrationServer
	node *framework.Node
}

func (foreignDriver) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: framework.DriverName, Endpoint: foreignSocket, SupportedVersions: []string{"1.0.0"}}, nil
}

func (foreignDriver) NotifyRegistrationStatus(context.Context, *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	return &registration.RegistrationStatusResponse{}, nil
}

func (foreignDriver) NodeGetInfo(context.Context, *csi.NodeGetInfoRequest) (*csi.NodeGetInfoResponse, error) {
	return &csi.NodeGetInfoResponse{NodeId: "foreign"}, nil
}

func (foreignDriver) NodeGetCapabilities(context.Context, *csi.NodeGetCapabilitiesRequest) (*csi.NodeGetCapabilitiesResponse, error) {
	return &csi.NodeGetCapabilitiesResponse{}, nil
}

func (d foreignDriver) NodePublishVolume(_ context.Context, request *csi.NodePublishVolumeRequest) (*csi.NodePublishVolumeResponse, error) {
	target := d.node.Path(request.GetTargetPath())
	if err := os.MkdirAll(target, 0o755); err != nil {
		return nil, err
	}
	return &csi.NodePublishVolumeResponse{}, os.WriteFile(filepath.Join(target, "driver"), []byte("foreign"), 0o644)
}

func (d foreignDriver) NodeUnpublishVolume(_ context.Context, request *csi.NodeUnpublishVolumeRequest) (*csi.NodeUnpublishVolumeResponse, error) {
	return &csi.NodeUnpublishVolumeResponse{}, os.RemoveAll(d.node.Path(request.GetTargetPath()))
}

// serveForeignDriver registers one with a node's kubelet, and returns a check that its sockets and
// its CSINode entry are still the same.
func serveForeignDriver(node *framework.Node) (expectUntouched func()) {
	GinkgoHelper()
	f.Create(&storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: framework.DriverName}, Spec: storagev1.CSIDriverSpec{AttachRequired: new(false)}})
	server := grpc.NewServer()
	csi.RegisterNodeServer(server, foreignDriver{node: node})
	registration.RegisterRegistrationServer(server, foreignDriver{node: node})
	DeferCleanup(server.Stop)
	sockets := map[string]os.FileInfo{}
	for _, path := range []string{node.Path(foreignSocket), node.Path(foreignRegistration)} {
		Expect(os.MkdirAll(filepath.Dir(path), 0o755)).To(Succeed())
		listener, err := net.Listen("unix", path)
		Expect(err).NotTo(HaveOccurred())
		go func() { _ = server.Serve(listener) }() // It ends with Stop.
		sockets[path], err = os.Stat(path)
		Expect(err).NotTo(HaveOccurred())
	}
	registered := func(g Gomega) {
		csiNode := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
		g.Expect(f.Refresh(csiNode)).To(Succeed())
		g.Expect(csiNode.Spec.Drivers).To(ContainElement(And(HaveField("Name", framework.DriverName), HaveField("NodeID", "foreign"))))
	}
	Eventually(registered).Should(Succeed())
	return func() {
		GinkgoHelper()
		registered(Default)
		for path, before := range sockets {
			Expect(os.Stat(path)).To(Satisfy(func(now os.FileInfo) bool { return os.SameFile(before, now) && now.ModTime().Equal(before.ModTime()) }), path)
		}
	}
}

var _ = Describe("Another driver named s3.csi.aws.com", func() {
	It("is left alone, and works beside ours under another driverName", framework.Long, framework.Bare, func(ctx SpecContext) {
		expectUntouched := serveForeignDriver(f.Node1)
		theirs := f.NewVolume()
		first := f.StartPod("first", framework.OnNode(f.Node1), framework.Mount(theirs))

		f.InstallOperator(framework.Image, framework.OperatorNamespace)
		empty := &v1alpha1.MountpointCluster{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterName}}
		Expect(f.Client.Create(ctx, empty)).To(Succeed())
		Eventually(clusterCondition(v1alpha1.ConditionStalled)).Should(And(HavePrefix("True ForeignDriver"), ContainSubstring("another spec.driverName")))
		Expect(f.Kubectl("get", "deployments,daemonsets,pods", "--all-namespaces", "--selector", names.LabelComponent+" in (controller,node,mounter)", "-o", "name")).To(BeEmpty())
		Expect(f.CLI("uninstall").ExitCode).To(BeZero())
		expectUntouched()

		const driverName = "s3.example.test"
		beside := f.DefaultCluster()
		beside.Spec.DriverName = driverName
		Expect(f.Client.Create(ctx, beside)).To(Succeed())
		f.WaitReady()
		ours := f.BuildVolume()
		ours.PV.Spec.CSI.Driver = driverName
		f.CreateVolume(ours)
		f.S3.Put(ours.Bucket, "driver", []byte("ours"))
		both := f.StartPod("both", framework.OnNode(f.Node1), framework.Mount(ours), framework.MountAt(theirs, corev1.VolumeMount{MountPath: "/theirs"}))
		Expect(f.Sh(both, "cat /data/driver /theirs/driver")).To(Equal("oursforeign"))
		Expect(f.Mounts()).To(HaveLen(1))

		By("removing ours while the other serves a pod")
		f.Delete(both)
		Eventually(func() int { return f.CLI("uninstall").ExitCode }).Should(BeZero())
		expectUntouched()
		Expect(f.Sh(first, "cat /data/driver")).To(Equal("foreign"))
		f.Delete(first)
	})
})
