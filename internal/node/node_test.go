package node

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

func TestNode(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Node plugin")
}

const podsDir = "/kubelet/pods"

func kubeletRequest() *csi.NodePublishVolumeRequest {
	return &csi.NodePublishVolumeRequest{
		VolumeId: "handle", TargetPath: podsDir + "/uid/volumes/kubernetes.io~csi/pv/mount",
		VolumeCapability: &csi.VolumeCapability{
			AccessType: &csi.VolumeCapability_Mount{Mount: &csi.VolumeCapability_MountVolume{VolumeMountGroup: "0"}},
			AccessMode: &csi.VolumeCapability_AccessMode{Mode: csi.VolumeCapability_AccessMode_MULTI_NODE_MULTI_WRITER},
		},
		VolumeContext: map[string]string{"bucketName": "b", keyPodUID: "uid", keyPodNamespace: "ns", keyServiceAccount: "sa"},
	}
}

func assigned(name string) v1alpha1.S3Mount {
	return v1alpha1.S3Mount{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: v1alpha1.S3MountSpec{
		Workloads: []v1alpha1.Workload{{UID: "uid", Namespace: "ns"}},
		Source: v1alpha1.MountSource{
			VolumeName: "pv", VolumeHandle: "handle", Attributes: map[string]string{"bucketName": "b"}, FSGroup: new(int64(0)),
			PodIdentity: &v1alpha1.PodIdentity{Namespace: "ns", ServiceAccountName: "sa"},
		},
	}}
}

var _ = Describe("A publish request", func() {
	It("is not refused for lack of the Secret's name, which the kubelet never sends", func() {
		spec := &v1alpha1.MountpointClusterSpec{Engine: v1alpha1.EngineMountpoint}
		r := &publishRequest{source: v1alpha1.MountSource{Attributes: map[string]string{"authenticationSource": "secret", volume.AttributeTeam: "ns"}}}
		Expect(r.refusal(spec)).To(MatchError(ContainSubstring("bucketName")))
		r.source.Attributes["bucketName"] = "bucket"
		Expect(r.refusal(spec)).To(Succeed())
	})

	DescribeTable("is refused", func(spoil func(*csi.NodePublishVolumeRequest), code codes.Code, text string) {
		req := kubeletRequest()
		spoil(req)
		_, err := parsePublish(podsDir, req)
		Expect(status.Code(err)).To(Equal(code))
		Expect(err).To(MatchError(ContainSubstring(text)))
	},
		Entry("under another kubelet directory", func(r *csi.NodePublishVolumeRequest) { r.TargetPath = "/var" + r.TargetPath }, codes.InvalidArgument, "spec.node.kubeletDir"),
		Entry("with a path that climbs out", func(r *csi.NodePublishVolumeRequest) { r.TargetPath = podsDir + "/uid/../../mount" }, codes.InvalidArgument, "not a pod's volume"),
		Entry("for another pod's target", func(r *csi.NodePublishVolumeRequest) { r.VolumeContext[keyPodUID] = "other" }, codes.InvalidArgument, "podInfoOnMount"),
		Entry("for a block device", func(r *csi.NodePublishVolumeRequest) {
			r.VolumeCapability.AccessType = &csi.VolumeCapability_Block{}
		}, codes.FailedPrecondition, "volumeMode: Filesystem"),
	)

	It("is read-only for ReadOnlyMany", func() {
		req := kubeletRequest()
		Expect(parsePublish(podsDir, req)).To(WithTransform(func(r *publishRequest) bool { return r.readOnly }, BeFalse()))
		req.VolumeCapability.AccessMode.Mode = csi.VolumeCapability_AccessMode_MULTI_NODE_READER_ONLY
		Expect(parsePublish(podsDir, req)).To(WithTransform(func(r *publishRequest) bool { return r.readOnly }, BeTrue()))
	})

	DescribeTable("does not get a mount that differs in", func(differs string, spoil func(*v1alpha1.S3MountSpec)) {
		r, err := parsePublish(podsDir, kubeletRequest())
		Expect(err).NotTo(HaveOccurred())
		m := assigned("m")
		Expect(r.check(&m)).To(Succeed())
		spoil(&m.Spec)
		Expect(r.check(&m)).To(MatchError(ContainSubstring("in its " + differs)))
	},
		Entry(nil, "volume handle", func(s *v1alpha1.S3MountSpec) { s.Source.VolumeHandle = "other" }),
		Entry(nil, "volume attributes", func(s *v1alpha1.S3MountSpec) { s.Source.Attributes["bucketName"] = "other" }),
		Entry(nil, "fsGroup", func(s *v1alpha1.S3MountSpec) { s.Source.FSGroup = nil }),
		Entry(nil, "namespace", func(s *v1alpha1.S3MountSpec) { s.Workloads[0].Namespace = "other" }),
		Entry(nil, "service account", func(s *v1alpha1.S3MountSpec) { s.Source.PodIdentity.ServiceAccountName = "admin" }),
	)

	It("finds its own volume's mount: the one that has claimed the pod, or else the newer", func() {
		r, err := parsePublish(podsDir, kubeletRequest())
		Expect(err).NotTo(HaveOccurred())
		older, newer, twin := assigned("older"), assigned("newer"), assigned("same handle")
		newer.CreationTimestamp, twin.CreationTimestamp = metav1.Unix(1, 0), metav1.Unix(2, 0)
		twin.Spec.Source.VolumeName = "another-pv"
		Expect(r.assignment([]v1alpha1.S3Mount{older, newer, twin}).Name).To(Equal("newer"))
		older.Status.Published = []types.UID{"uid"}
		Expect(r.assignment([]v1alpha1.S3Mount{newer, older, twin}).Name).To(Equal("older"))
		Expect(r.assignment([]v1alpha1.S3Mount{twin})).To(BeNil())
	})
})

var _ = Describe("A mount's record", func() {
	It("is for root alone, and is erased once nothing is mounted", func() {
		dir := GinkgoT().TempDir()
		Expect(saveRecord(dir, "m", []byte(`{"version": 1, "name": "m"}`))).To(Succeed())
		Expect(os.Stat(filepath.Join(dir, "m.json"))).To(HaveField("Mode()", BeEquivalentTo(0o600)))
		Expect(loadRecords(dir)).To(HaveLen(1))
		Expect(saveRecord(dir, "m", nil)).To(Succeed())
		Expect(os.ReadDir(dir)).To(BeEmpty())
	})

	It("from a later release stops the plugin", func() {
		dir := GinkgoT().TempDir()
		Expect(saveRecord(dir, "m", []byte(`{"version": 2}`))).To(Succeed())
		Expect(loadRecords(dir)).Error().To(MatchError(ContainSubstring("from a later release")))
	})
})

var _ = Describe("A mount pod's disk", func() {
	It("is not taken for gone while only its socket is, as after a reboot", func() {
		pods := GinkgoT().TempDir()
		Expect(diskGone(pods, "uid")).To(BeTrue())
		Expect(os.MkdirAll(filepath.Join(pods, "uid/volumes/kubernetes.io~empty-dir/scratch"), 0o700)).To(Succeed())
		Expect(diskGone(pods, "uid")).To(BeFalse())
	})
})

var _ = Describe("Sockets", func() {
	listen := func(path string) {
		GinkgoHelper()
		Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
		Expect(shortPath(path, func(short string) error {
			listener, err := (&net.ListenConfig{}).Listen(context.Background(), "unix", short)
			if err == nil {
				DeferCleanup(listener.Close)
			}
			return err
		})).To(Succeed())
	}
	socketOf := func(pods string) string {
		return filepath.Join(pods, "uid/volumes/kubernetes.io~empty-dir", names.SocketVolume, names.SocketFile)
	}

	It("of mounters are reached under a kubelet directory of any length", func() {
		pods := filepath.Join(GinkgoT().TempDir(), strings.Repeat("long", 50))
		listen(socketOf(pods))
		conn, err := dialMounter(pods, "uid")
		Expect(err).NotTo(HaveOccurred())
		Expect(conn.Close()).To(Succeed())
	})

	It("are not reached through a symlink that a mount pod has left", func() {
		pods := GinkgoT().TempDir()
		listen(filepath.Join(filepath.Dir(socketOf(pods)), "elsewhere.sock"))
		Expect(os.Symlink("elsewhere.sock", socketOf(pods))).To(Succeed())
		Expect(dialMounter(pods, "uid")).Error().To(MatchError(ContainSubstring("too many levels of symbolic links")))
	})

	It("of the plugin have the usual names, or short ones where the kubelet could not connect to those", func() {
		usual := newDirs("/var/lib/kubelet", "s3.csi.aws.com")
		Expect(usual.csiSocket).To(Equal("/var/lib/kubelet/plugins/s3.csi.aws.com/csi.sock"))
		Expect(usual.registrationSocket).To(Equal("/var/lib/kubelet/plugins_registry/s3.csi.aws.com-reg.sock"))
		long := newDirs("/"+strings.Repeat("k", 76), strings.Repeat("d", 63))
		Expect(len(long.csiSocket)).To(BeNumerically("<=", maxSocketPath))
		Expect(len(long.registrationSocket)).To(BeNumerically("<=", maxSocketPath))
	})
})
