package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

var _ = Describe("A class with renameByCopy", func() {
	It("lets a pod that is not root put a checkpoint in place, on every engine", func() {
		parameters := map[string]string{"bucket": f.S3.NewBucket(), "renameByCopy": "true", "defaultMountOptions": "true"}
		f.Create(dynamicClass("checkpoints", parameters, "metadata-ttl=60"))
		claim := dynamicClaim("checkpoints", "checkpoints", corev1.ReadWriteMany)
		f.Create(claim)
		bucket, key := provisionedFile(provisionedVolume(claim), "model")
		pod := f.StartPod("trainer", framework.MountClaim(claim.Name), framework.NonRoot())
		Expect(f.Sh(pod, "cd /data; for epoch in 1 2; do echo -n $epoch | tee model.tmp >/dev/null; mv model.tmp model; cat model; done")).To(Equal("12"))
		expectObjectText(bucket, key, "2")
	})
})
