package e2e

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var _ = It("The manifests of docs/copies.md give a pod the files of a clone, and of a snapshot whose source has gone", func() {
	example := func(verb, file string) {
		f.Kubectl(verb, "-n", f.Namespace, "-f", testenv.RepoPath("examples", "copies", file))
	}
	testenv.InstallSnapshotCRDs(f.Config)
	testenv.StartSnapshotController(f.Kubeconfig)
	bucket, source := f.S3.NewBucket(), dynamicClaim("data", "s3", corev1.ReadWriteMany)
	f.Create(dynamicClass("s3", map[string]string{"bucket": bucket}), source)
	_, key := provisionedFile(provisionedVolume(source), "größe/a b+c%?#")
	f.S3.Put(bucket, key, []byte("before"))
	// Only s3fs stores modes and links.
	const describeTree = `stat -c '%n %F %a %u' empty full full/run.sh full/link && readlink full/link && stat -c %Y full/run.sh && full/link`
	withTree, written := framework.Engine() == v1alpha1.EngineS3FS, ""
	if withTree {
		writer := f.StartPod("writer", framework.Shell(provisioningIdle), framework.NonRoot(), framework.MountClaim(source.Name))
		written = f.Sh(writer, `cd /data && mkdir empty full && printf '#!/bin/sh\necho ran\n' >full/run.sh && ln -s run.sh full/link &&
			chmod 710 empty && chmod 750 full && chmod 741 full/run.sh && `+describeTree)
		Expect(written).To(MatchRegexp(`(?s)empty directory 710 .*full directory 750 .*run.sh regular file 741 .*link symbolic link .*ran`))
		f.Delete(writer)
	}

	example("apply", "snapshot.yaml")
	Eventually(func() string { return f.CLI("explain", "volumesnapshot/before-job", "-n", f.Namespace).Stdout }).
		Should(ContainSubstring("is ready for a claim of at least 1Gi"))
	f.S3.Put(bucket, key, []byte("after"))
	example("apply", "clone.yaml")
	clone := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "experiment"}}
	f.WaitBound(clone)
	f.WaitForEvent(clone, `copying the claim "data"`)
	f.Delete(source)
	Eventually(f.S3.List).WithArguments(bucket, source.Spec.VolumeName).Should(BeEmpty())

	example("apply", "restore.yaml")
	reader := f.StartPod("reader", framework.Shell(provisioningIdle), framework.NonRoot(),
		framework.MountSource(framework.ClaimSource(clone.Name), corev1.VolumeMount{MountPath: "/clone"}),
		framework.MountSource(framework.ClaimSource("restored"), corev1.VolumeMount{MountPath: "/restored"}))
	Expect(f.Sh(reader, `echo new >/clone/new && cat "/restored/größe/a b+c%?#" "/clone/größe/a b+c%?#"`)).To(Equal("beforeafter"))
	if withTree {
		Expect(f.Sh(reader, "cd /clone && "+describeTree)).To(Equal(written))
		Expect(f.Sh(reader, "cd /restored && "+describeTree)).To(Equal(written))
	}

	Expect(f.S3.List(bucket, ".snapshots/")).NotTo(BeEmpty())
	example("delete", "snapshot.yaml")
	Expect(f.S3.List(bucket, ".snapshots/")).To(BeEmpty())
})
