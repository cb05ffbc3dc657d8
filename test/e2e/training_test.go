package e2e

import (
	"crypto/md5"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var _ = It("The job of docs/training.md resumes from its checkpoint when its pod is killed", framework.S3FSOnly, func(ctx SpecContext) {
	datasets, checkpoints := f.S3.NewBucket(), f.S3.NewBucket()
	var model string
	for i := range 6 {
		shard := fmt.Sprint("shard", i)
		f.S3.Put(datasets, "dataset/"+shard, []byte(shard))
		model += fmt.Sprintf("%x  /dataset/%s\n", md5.Sum([]byte(shard)), shard)
	}
	ours := strings.NewReplacer("my-datasets", datasets, "my-checkpoints", checkpoints, "namespace: default", "namespace: "+f.Namespace)
	for _, name := range []string{"volumes.yaml", "job.yaml"} {
		manifests, err := os.ReadFile(testenv.RepoPath("examples", "training", name))
		Expect(err).NotTo(HaveOccurred())
		f.Apply(ours.Replace(string(manifests)))
	}
	pods := func() ([]corev1.Pod, error) {
		var list corev1.PodList
		err := f.Client.List(ctx, &list, client.InNamespace(f.Namespace))
		return list.Items, err
	}
	Eventually(pods).Should(HaveLen(1))
	started, _ := pods()
	first := &started[0]
	Eventually(f.Logs).WithArguments(first).Should(ContainSubstring("Saved after shard1"))
	f.Process(first, "sh").Signal(syscall.SIGKILL)

	f.Kubectl("-n", f.Namespace, "wait", "job/train", "--for=condition=Complete", "--timeout=3m")
	Expect(pods()).To(ContainElement(WithTransform(func(pod corev1.Pod) string { return f.Logs(&pod) }, MatchRegexp("Starting after [2-5] shards"))))
	keys := f.S3.List(checkpoints, "pvc-")
	keys = slices.DeleteFunc(keys, func(key string) bool { return strings.HasSuffix(key, "/") })
	Expect(keys).To(ConsistOf(HaveSuffix("/model")))
	Expect(f.S3.Get(checkpoints, keys[0])).To(BeEquivalentTo(model))
})
