package chaos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	s3types "github.com/aws/aws-sdk-go-v2/service/s3/types"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/test/chaos/ledger"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/workload/data"
)

// settleTime covers the back-offs that a run can leave behind.
const settleTime = 6 * time.Minute

var cancelledUpload = regexp.MustCompile(`(?m)ERROR (\S+): Failed to copy: .*context canceled`)

func (r *run) expectRecovery() {
	By("checking that every workload can read and write")
	r.proxy.Restore()
	// Kubernetes' ReplicaSet controller can wait indefinitely to see a pod that came and went while its watch was down.
	f.Kill(framework.ControllerManager)
	Eventually(f.Ready, settleTime).Should(Succeed())
	for _, w := range r.live {
		Eventually(f.TrySh, settleTime, time.Second).WithArguments(w.pod, "cat /data/"+knownFile).Should(Equal(knownFile), "pod %s", w.pod.Name)
	}
	// No loss excuses the files of a pod that starts after the last fault.
	r.replaceWorkload()
	r.topUp()
	for _, w := range r.live {
		f.WaitForProgress(w.pod)
		Expect(endedRun(w.pod)).To(BeNil(), "pod %s", w.pod.Name)
	}

	By("checking that the search for leaks sees what is there")
	Expect(r.leftovers()).To(ContainElements(HavePrefix("mount "), HavePrefix("pod "), HavePrefix("S3Mount "), HavePrefix("object ")))
}

// endedRun returns how a workload's earlier run ended, or nil. The count of restarts does not say that:
// it also grows when the kubelet is killed while it creates or starts the container.
func endedRun(pod *corev1.Pod) (*corev1.ContainerStateTerminated, error) {
	if err := f.Refresh(pod); err != nil {
		return nil, err
	}
	if last := pod.Status.ContainerStatuses[0].LastTerminationState.Terminated; last != nil && last.Reason != "StartError" {
		return last, nil
	}
	return nil, nil
}

func (r *run) expectPromisedEdits() {
	By("ending the workloads")
	for _, w := range r.live {
		deleteNoWait(w.pod)
	}
	deleteNoWait(r.shortLived...)
	for _, w := range r.all {
		Eventually(f.Gone, settleTime).WithArguments(w.pod).Should(BeTrue(), "pod %s does not end", w.pod.Name)
	}
	Eventually(f.MountPods, settleTime).Should(BeEmpty())
	Eventually(mounts, settleTime).ShouldNot(ContainElement(Satisfy(func(mount v1alpha1.S3Mount) bool { return !mount.Idle() })))
	r.noteLosses()

	By("checking every acknowledged edit")
	interrupted := map[string]bool{}
	for _, match := range cancelledUpload.FindAllStringSubmatch(f.MountPodLogs(), -1) {
		interrupted[match[1]] = true
	}
	var writers []ledger.Writer
	for _, w := range r.all {
		edits := data.ParseEdits(f.Logs(w.pod))
		for _, edit := range edits {
			if queuesWrites() && edit.Verb == data.Delete && storedDuring(w.store.bucket, w.store.prefix+edit.Name, edit) {
				interrupted[edit.Name] = true
			}
		}
		writers = append(writers, ledger.Writer{
			Pod: w.pod.Name, Bucket: w.store.bucket, Prefix: w.store.prefix, Edits: edits,
			Losses: r.lossesAt(w.place), Interrupted: interrupted, Crossed: r.crossed,
		})
	}
	verdict := ledger.Verify(writers, stored)
	AddReportEntry("edits", fmt.Sprintf("%v by %d pods; %d lost with a destroyed mount pod and reported; %d deleted during their upload and still there; %d problems",
		verdict.Checked, len(writers), len(verdict.Excused), len(verdict.Stayed), len(verdict.Problems)))
	for _, line := range slices.Concat(verdict.Excused, verdict.Stayed) {
		GinkgoWriter.Println("within the promise:", line)
	}
	Expect(strings.Join(verdict.Problems, "\n")).To(BeEmpty())
	Expect(verdict.Checked).To(And(HaveKey(data.Write), HaveKey(data.Delete)))
	if changesFiles() {
		Expect(verdict.Checked).To(And(HaveKey(data.Append), HaveKey(data.Rename)))
	}
	expectDamageNoticed(writers)
}

func stored(bucket, key string) ([]byte, bool) {
	content, err := f.S3.Get(bucket, key)
	if _, missing := errors.AsType[*s3types.NoSuchKey](err); missing {
		return nil, false
	}
	Expect(err).NotTo(HaveOccurred())
	return content, true
}

// storedDuring reports whether an upload ended while the call waited, which rclone does not log.
// The store's times are whole seconds, so this holds only for a call that an outage has held up.
func storedDuring(bucket, key string, edit data.Edit) bool {
	head, err := f.S3.Client.HeadObject(context.Background(), &s3.HeadObjectInput{Bucket: &bucket, Key: &key})
	return err == nil && head.LastModified.After(edit.Began) && head.LastModified.Before(edit.Ended)
}

// expectDamageNoticed spoils the outcome of one edit of each kind in S3.
func expectDamageNoticed(writers []ledger.Writer) {
	By("checking that the checker notices damage in S3")
	damaged := map[data.Verb]bool{}
	for _, w := range writers {
		w.Losses = nil
		for _, edit := range w.Edits {
			if key := w.Prefix + cmp.Or(edit.To, edit.Name); edit.Done() && !damaged[edit.Verb] && !editedAgain(w, edit) {
				damaged[edit.Verb] = true
				f.S3.Put(w.Bucket, key, []byte("damaged"))
				Expect(ledger.Verify([]ledger.Writer{w}, stored).Problems).To(ContainElement(ContainSubstring(key+": ")), "after a %s", edit.Verb)
			}
		}
	}
	Expect(damaged).To(HaveKey(data.Write))
}

func editedAgain(w ledger.Writer, edit data.Edit) bool {
	return slices.ContainsFunc(w.Edits, func(later data.Edit) bool { return later.Name == edit.Name && later.Began.After(edit.Began) })
}

// report is an entry of an S3Mount's status.losses.
type report struct {
	place   place
	time    time.Time
	message string
}

// noteLosses keeps what the statuses report, since each has room for a few losses only.
func (r *run) noteLosses() {
	for _, mount := range mounts() {
		for _, loss := range mount.Status.Losses {
			if strings.Contains(loss.Message, "renamed just as its upload ended") {
				for _, file := range loss.Files {
					r.crossed[file] = true
				}
			}
			if entry := (report{placeOf(&mount), loss.Time.UTC(), loss.Message}); !r.reported[entry] {
				r.reported[entry] = true
				GinkgoWriter.Printf("%s reported on %s: %s %v\n", entry.time.Format(time.TimeOnly), entry.place.node, loss.Message, loss.Files)
			}
		}
	}
}

// lossesAt returns the write caches that the run destroyed in a place. An engine without one may lose nothing.
func (r *run) lossesAt(where place) []ledger.Loss {
	var losses []ledger.Loss
	for _, t := range r.destroyed {
		if t.place != where || !queuesWrites() {
			continue
		}
		loss := ledger.Loss{Pod: t.pod.Name, Created: t.pod.CreationTimestamp.Time}
		for entry := range r.reported {
			if entry.place == where && strings.Contains(entry.message, t.pod.Name) && entry.time.After(loss.Reported) {
				loss.Reported = entry.time
			}
		}
		losses = append(losses, loss)
	}
	return losses
}

func (r *run) expectNoLeaks() {
	By("marking the losses as seen, deleting the claims, and checking that nothing is left")
	Expect(f.MarkLossesSeen()).To(Succeed())
	for _, s := range r.stores {
		deleteNoWait(s.claim)
	}
	Eventually(r.leftovers, settleTime, time.Second).Should(BeEmpty())
}

// leftovers names each mount, mount pod, S3Mount, taint, provisioned volume and object of one.
func (r *run) leftovers() []string {
	var left []string
	for _, n := range f.Nodes() {
		fuse, err := n.FUSEMounts()
		Expect(err).NotTo(HaveOccurred())
		for _, mount := range fuse {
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
	for _, mount := range mounts() {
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
