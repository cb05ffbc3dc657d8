package chaos

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/test/chaos/ledger"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

// settleTime covers the back-offs that a run can leave behind.
const settleTime = 6 * time.Minute

func (r *run) expectRecovery() {
	By("checking that every workload can read and write")
	r.proxy.Restore()
	// Kubernetes' ReplicaSet controller can wait indefinitely to see a pod that came and went while its watch was down.
	f.Kill(framework.ControllerManager)
	Eventually(f.Ready, settleTime).Should(Succeed())
	for _, w := range r.live {
		Eventually(f.TrySh, settleTime, time.Second).WithArguments(w.pod, "cat /data/"+knownFile).Should(Equal(knownFile), "pod %s", w.pod.Name)
	}
	// A pod that starts after the last fault gives rclone something to promise in even the worst run.
	r.replaceWorkload()
	r.topUp()
	for _, w := range r.live {
		f.WaitForProgress(w.pod)
		Expect(f.Restarts(w.pod)).To(BeZero(), "pod %s", w.pod.Name)
	}

	By("checking that the search for leaks sees what is there")
	Expect(r.leftovers()).To(ContainElements(HavePrefix("mount "), HavePrefix("pod "), HavePrefix("S3Mount "), HavePrefix("object ")))
}

func (r *run) expectPromisedFiles() {
	By("ending the workloads")
	for _, w := range r.live {
		deleteNoWait(w.pod)
	}
	deleteNoWait(r.shortLived...)
	for _, w := range r.all {
		Eventually(f.Gone, settleTime).WithArguments(w.pod).Should(BeTrue(), "pod %s does not end", w.pod.Name)
	}
	Eventually(f.MountPods, settleTime).Should(BeEmpty())

	By("checking every acknowledged file")
	var writers []ledger.Writer
	for _, w := range r.all {
		writers = append(writers, ledger.Writer{
			Pod: w.pod.Name, Bucket: w.store.bucket, Prefix: w.store.prefix, Created: w.created, Log: f.Logs(w.pod), Losses: r.losses[w.place],
		})
	}
	promised, problems := ledger.Verify(framework.Engine(), writers, f.S3.Get)
	AddReportEntry("files", fmt.Sprintf("%d acknowledged by %d pods, %d of them not whole", promised, len(writers), len(problems)))
	Expect(problems).To(BeEmpty())
	Expect(promised).NotTo(BeZero())

	By("checking that the checker notices a file that is damaged in S3")
	i := slices.IndexFunc(writers, func(w ledger.Writer) bool { return len(w.Promised(framework.Engine())) > 0 })
	key := writers[i].Prefix + writers[i].Promised(framework.Engine())[0].Name
	f.S3.Put(writers[i].Bucket, key, []byte("damaged"))
	_, problems = ledger.Verify(framework.Engine(), writers[i:i+1], f.S3.Get)
	Expect(problems).To(ConsistOf(ContainSubstring(key)))
}

func (r *run) expectNoLeaks() {
	By("deleting the claims, and checking that nothing is left")
	for _, s := range r.stores {
		deleteNoWait(s.claim)
	}
	Eventually(r.leftovers, settleTime, time.Second).Should(BeEmpty())
}

// leftovers names each mount, mount pod, S3Mount, taint, provisioned volume and object of one.
func (r *run) leftovers() []string {
	var left []string
	for _, n := range f.Nodes() {
		mounts, err := n.FUSEMounts()
		Expect(err).NotTo(HaveOccurred())
		for _, mount := range mounts {
			left = append(left, "mount "+mount.Mountpoint+" on "+n.Name)
		}
		node := n.Object()
		Expect(f.Refresh(node)).To(Succeed())
		for _, taint := range node.Spec.Taints {
			left = append(left, "taint "+taint.Key+" on "+n.Name)
		}
	}
	for _, pod := range r.mountPods() {
		left = append(left, "pod "+pod.Name)
	}
	mounts, err := f.Mounts()
	Expect(err).NotTo(HaveOccurred())
	for _, mount := range mounts {
		left = append(left, "S3Mount "+mount.Name)
	}
	var volumes corev1.PersistentVolumeList
	Expect(f.Client.List(ctx, &volumes)).To(Succeed())
	for _, pv := range volumes.Items {
		if pv.Spec.StorageClassName == className {
			left = append(left, "PersistentVolume "+pv.Name)
		}
	}
	keys := f.S3.List(r.classBucket, "")
	for _, key := range keys[:min(len(keys), 20)] {
		left = append(left, "object "+key)
	}
	return left
}
