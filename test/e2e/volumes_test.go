package e2e

import (
	"bytes"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

func expectObjectText(bucket, key, text string) {
	GinkgoHelper()
	Eventually(f.S3.Get).WithArguments(bucket, key).Should(BeEquivalentTo(text))
}

var _ = Describe("Volumes written for AWS's driver", func() {
	It("admit a non-root pod by its fsGroup, 0 and OpenShift's too, and not without one", func() {
		volume := f.NewVolume(framework.WithOnlyOptions("allow-delete", "allow-overwrite"))
		f.S3.Put(volume.Bucket, "file", []byte("text"))
		start := func(name string, options ...framework.PodOption) *corev1.Pod {
			return f.CreatePod(name, append(options, framework.OnNode(f.Node1), framework.Mount(volume))...)
		}
		rootGroup := start("root-group", framework.NonRoot(), framework.FSGroup(0))
		large := start("large-group", framework.NonRoot(), framework.FSGroup(1000680000))
		stranger, root := start("no-group", framework.NonRoot()), start("root")
		f.WaitRunning(rootGroup, large, stranger, root)

		for _, pod := range []*corev1.Pod{rootGroup, large, root} {
			Expect(f.Sh(pod, "cat /data/file; mkdir /data/"+pod.Name+"; echo -n new > /data/"+pod.Name+"/file")).To(Equal("text"))
			expectObjectText(volume.Bucket, pod.Name+"/file", "new")
		}
		Expect(strings.Fields(f.Sh(large, "stat -c %g:%a /data /data/file"))).To(Equal([]string{"1000680000:770", "1000680000:660"}))
		Expect(f.TrySh(stranger, "cat /data/file")).Error().To(MatchError(ContainSubstring("Permission denied")))
		Expect(f.MountOf(large).Name).NotTo(BeElementOf(f.MountOf(rootGroup).Name, f.MountOf(root).Name))
	})

	It("give one pod two buckets, a subPath, a read-only volume and prefixes as people type them", func() {
		first := f.NewVolume(framework.WithOnlyOptions("--allow_other", "allow-delete,allow-overwrite", "uid=1000,gid=1000", "prefix = my logs/day=7"))
		second := f.BuildVolume(framework.WithOnlyOptions("allow-other", "prefix logs/day=7/"))
		second.PV.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany}
		second.Claim.Spec.AccessModes = second.PV.Spec.AccessModes
		f.CreateVolume(second)
		f.S3.Put(first.Bucket, "my logs/day=7/sub/file", []byte("first"))
		f.S3.Put(second.Bucket, "logs/day=7/file", []byte("second"))

		pod := f.StartPod("user", framework.NonRoot(), framework.Mount(first),
			framework.MountAt(first, corev1.VolumeMount{MountPath: "/sub", SubPath: "sub"}),
			framework.MountAt(second, corev1.VolumeMount{MountPath: "/second"}))
		Expect(f.Sh(pod, "cat /data/sub/file /sub/file /second/file; echo -n new > /sub/new")).To(Equal("firstfirstsecond"))
		expectObjectText(first.Bucket, "my logs/day=7/sub/new", "new")
		Expect(f.TrySh(pod, "touch /second/new")).Error().To(MatchError(ContainSubstring("Read-only file system")))
		Expect(f.EventText(pod)).NotTo(ContainSubstring(names.ReasonEmptyPrefix))
	})

	It("read more than their cache holds without an eviction", func() {
		const files, fileMiB, limitMiB = 5, 40, 100
		volume := f.NewVolume(framework.WithAttribute("cache", "emptyDir"), framework.WithAttribute("cacheEmptyDirSizeLimit", fmt.Sprint(limitMiB, "Mi")))
		for i := range files {
			f.S3.Put(volume.Bucket, fmt.Sprint("file", i), bytes.Repeat([]byte{byte(i)}, fileMiB<<20))
		}
		pod := f.StartPod("reader", framework.Mount(volume))
		mountPod := f.MountPodOf(pod)
		Expect(strings.TrimSpace(f.Sh(pod, "cat /data/file* | wc -c"))).To(Equal(strconv.Itoa(files * fileMiB << 20)))

		if framework.Engine() == v1alpha1.EngineMountpoint {
			used := framework.RunCommand(exec.Command("du", "-sm", f.EngineProcess(mountPod).Path("root", names.CacheDir))).Stdout
			Expect(strconv.Atoi(strings.Fields(used)[0])).To(BeNumerically("~", limitMiB*3/4, limitMiB/4))
		} else {
			f.WaitForEvent(pod, "the cache is not used")
		}
		By("outlasting the kubelet's next measurement")
		Consistently(func() (corev1.PodPhase, error) {
			err := f.Refresh(mountPod)
			return mountPod.Status.Phase, err
		}, 22*time.Second, time.Second).Should(Equal(corev1.PodRunning))
	})

	It("upload a file shared with a forked child whole, and lose nothing to a rename or an append", func() {
		volume := f.NewVolume(framework.WithOptions("incremental-upload", "prefix=mistyped"))
		pod := f.StartPod("writer", framework.Mount(volume))
		f.WaitForEvent(pod, names.ReasonEmptyPrefix+`: `)
		f.Sh(pod, "workload fork-write forked=20971520")
		Eventually(f.Whole).WithArguments(volume.Bucket, "mistyped/forked", int64(20<<20)).Should(Succeed())

		f.Sh(pod, "cd /data; echo -n good > model; echo -n better > model.tmp; echo -n one > log")
		_, renameErr := f.TrySh(pod, "mv /data/model.tmp /data/model")
		_, appendErr := f.TrySh(pod, "echo -n two >> /data/log")
		if framework.Engine() != v1alpha1.EngineMountpoint {
			Expect(renameErr).NotTo(HaveOccurred())
			Expect(appendErr).NotTo(HaveOccurred())
			expectObjectText(volume.Bucket, "mistyped/model", "better")
			expectObjectText(volume.Bucket, "mistyped/log", "onetwo")
			return
		}
		Expect(renameErr).To(HaveOccurred())
		Expect(appendErr).To(HaveOccurred())
		expectObjectText(volume.Bucket, "mistyped/model", "good")
		expectObjectText(volume.Bucket, "mistyped/model.tmp", "better")
		expectObjectText(volume.Bucket, "mistyped/log", "one")
		f.WaitForEvent(pod, "a rename was refused")
		f.WaitForEvent(pod, "an append or a change in place was refused")
	})
})

var _ = Describe("Inline volumes", func() {
	It("mount only when they are on, and only with their author's credentials and allowed options", func() {
		bucket := f.S3.NewBucket()
		keys := newUserKeys()
		f.SetS3User(keys.ID, bucket, keys)
		f.Create(f.KeySecret(f.Namespace, "keys", keys.ID, keys.Secret))
		start := func(name string, secret *corev1.LocalObjectReference, options string) *corev1.Pod {
			return f.CreatePod(name, framework.MountSource(corev1.VolumeSource{CSI: &corev1.CSIVolumeSource{
				Driver: framework.DriverName, NodePublishSecretRef: secret,
				VolumeAttributes: map[string]string{"bucketName": bucket, "mountOptions": "allow-delete,allow-overwrite" + options},
			}}, corev1.VolumeMount{MountPath: framework.DataDir}))
		}
		secret := &corev1.LocalObjectReference{Name: "keys"}
		early := start("early", secret, "")
		f.WaitForEvent(early, "inlineVolumes")
		f.Delete(early)

		f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.InlineVolumes = true })
		author, borrower := start("author", secret, ",prefix=mine"), start("borrower", nil, "")
		elsewhere := start("elsewhere", secret, ",endpoint-url="+framework.S3Endpoint)
		f.WaitRunning(author)
		f.Sh(author, "echo -n text > /data/file")
		expectObjectText(bucket, "mine/file", "text")
		f.WaitForEvent(borrower, "an inline volume cannot use the driver's identity")
		f.WaitForEvent(elsewhere, `"endpoint-url" is not allowed on an inline volume`)
		Expect(f.Mounts()).To(HaveLen(1))
	})
})
