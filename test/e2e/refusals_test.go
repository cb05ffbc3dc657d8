package e2e

import (
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

var _ = Describe("An operation that Mountpoint refuses", Ordered, framework.MountpointOnly, func() {
	var (
		pod    *corev1.Pod
		volume *framework.Volume
	)
	BeforeAll(func() {
		volume = f.NewVolume(framework.WithOnlyOptions("allow-overwrite"))
		for _, name := range []string{"to-delete", "to-rename", "to-append"} {
			f.S3.Put(volume.Bucket, name, []byte("old"))
		}
		pod = f.StartPod("tenant", framework.Mount(volume))
	})

	DescribeTable("becomes an event with the cause and the fix", func(script, event string) {
		Expect(f.TrySh(pod, script)).Error().To(HaveOccurred())
		Eventually(f.EventText).WithArguments(pod).Should(MatchRegexp(names.ReasonOperationRefused + ": .*" + event))
	},
		Entry("delete", "rm /data/to-delete", `"to-delete".*a delete was refused.*; add the mount option allow-delete`),
		Entry("rename", "mv /data/to-rename /data/renamed", `a rename was refused.*; .*renameByCopy: "true".*engine: s3fs`),
		Entry("append", "echo new >>/data/to-append", `"to-append".*an append .* was refused.*; open the file with O_TRUNC`),
		Entry("random write", "echo new | dd of=/data/sparse bs=1 seek=100 conv=notrunc", `"sparse".*a random write was refused.*; write to a local disk`),
	)

	It("does not flood the pod's events when it is repeated", func() {
		f.Sh(pod, "for i in $(seq 100); do rm /data/to-delete || true; done")
		Consistently(func() (count int32, err error) {
			events, err := f.Events(pod)
			for _, event := range events {
				if strings.Contains(event.Message, "a delete was refused") {
					count += event.Count
				}
			}
			return count, err
		}, time.Second).Should(BeNumerically("~", 2, 1))
	})

	It("is told without the file's name once pods of two namespaces share the mount", func() {
		// A volume has one claim, so only binding it anew under a running pod brings that about.
		claim := f.BuildVolume(framework.WithBucket(volume.Bucket), framework.WithClaimIn(f.NewNamespace())).Claim
		claim.Spec.VolumeName = volume.PV.Name
		f.Create(claim)
		f.Update(volume.PV, func() {
			volume.PV.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
		})
		f.WaitBound(claim)
		neighbour := f.StartPod("neighbour", framework.InNamespace(claim.Namespace), framework.MountClaim(claim.Name), framework.OnNode(f.NodeOf(pod)))
		Expect(f.MountOf(neighbour).Name).To(Equal(f.MountOf(pod).Name))

		Expect(f.TrySh(pod, "ln -s anywhere /data/confidential")).Error().To(HaveOccurred())
		f.WaitForEvent(neighbour, "a symbolic link was refused")
		Expect(f.EventText(neighbour)).NotTo(Or(ContainSubstring("confidential"), ContainSubstring("to-delete")))
	})
})
