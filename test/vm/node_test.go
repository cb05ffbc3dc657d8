package vm

import (
	"context"
	"fmt"
	"net/http"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

const (
	confined = `^system_u:system_r:container_t:s0:c\d+,c\d+`
	repaired = names.ReasonMountRepaired + `: .*`
)

// The specs share one guest, since a boot takes minutes.
var _ = Describe("On a hardened node", Ordered, ContinueOnFailure, func() {
	BeforeAll(func() {
		f.DiscardCluster()
		f.Kubectl("label", "namespace", f.Namespace, "pod-security.kubernetes.io/enforce=restricted")
	})
	JustAfterEach(dumpGuest)

	It("SELinux enforces, audit watches, and mounts cannot be moved beneath", func() {
		Expect(guest("cat /sys/fs/selinux/enforce")).To(Equal("1"))
		Expect(guest("auditctl -s; auditctl -l")).To(And(ContainSubstring("enabled 1"), ContainSubstring("-w /etc/passwd -p wa")))
		Expect(guest("stat -f -c %%T /sys/fs/cgroup")).To(Equal("cgroup2fs"))
		plugin := f.PluginOn(f.Node2)
		Expect(f.Kubectl("logs", "-n", plugin.Namespace, plugin.Name)).To(MatchRegexp(`canMountBeneath\W+false`))
	})

	Context("a volume", func() {
		var volume *framework.Volume
		var writer, other *corev1.Pod
		var emptyDir string
		expectBothWrite := func() {
			GinkgoHelper()
			expectWrites(writer, "/data", volume, "")
			expectWrites(other, "/data", volume, "")
			expectWrites(other, "/sub", volume, "sub/")
			Eventually(f.TrySh).WithArguments(other, "cat /data/tmp/mark").Should(Equal("local\n"))
			Eventually(f.TrySh).WithArguments(writer, "ls "+emptyDir).Should(BeEmpty())
			Expect(f.Restarts(writer)).To(BeZero())
			Expect(f.Restarts(other)).To(BeZero())
		}

		It("takes a file from a restricted pod", func() {
			volume = f.NewVolume()
			f.S3.Put(volume.Bucket, "sub/keep", nil)
			f.S3.Put(volume.Bucket, "tmp/keep", nil)
			writer = startPod("writer", volume)
			expectWrites(writer, "/data", volume, "")
			Expect(f.Sh(writer, "cat /proc/self/attr/current")).To(HavePrefix("system_u:system_r:container_t:s0:c1,c2"))
			Expect(guest("cd /proc/%s; cat attr/current status", engineOf(writer))).To(And(
				MatchRegexp(confined), Not(ContainSubstring(":c1,c2\x00")), MatchRegexp(`CapPrm:\s+0+\n`), MatchRegexp(`Uid:\s+[1-9]`)))
		})

		It("is shared with a pod that has other categories", func() {
			other = f.StartPod("other", restricted("s0:c3,c4", framework.Mount(volume), mountSubPath(volume),
				framework.MountSource(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}, corev1.VolumeMount{MountPath: "/data/tmp"}))...)
			Expect(f.Sh(other, "echo local >/data/tmp/mark; cat /proc/self/attr/current")).To(HavePrefix("system_u:system_r:container_t:s0:c3,c4"))
			Expect(f.MountPodOf(other).UID).To(Equal(f.MountPodOf(writer).UID))
			f.Sh(writer, "echo shared >/data/shared")
			Eventually(f.TrySh).WithArguments(other, "cat /data/shared").Should(Equal("shared\n"))
			emptyDir = makeEmptyDir(writer)
			expectBothWrite()
		})

		It("is repaired after its engine is killed", func() {
			guest("kill -KILL %s", engineOf(writer))
			expectEvent(writer, repaired+`SIGKILL`)
			expectBothWrite()
		})

		It("is repaired after its mount pod is lost", func() {
			lost, mounter := f.MountPodOf(writer), pidOf(f.MountPodOf(writer), "mountpoint-operator mounte[r]")
			Expect(f.Client.Delete(context.Background(), lost, client.GracePeriodSeconds(0))).To(Succeed())
			guest("kill -KILL %s || [ ! -e /proc/%[1]s ]", mounter)
			Eventually(func() v1alpha1.S3MountStatus { return f.MountOf(writer).Status }).Should(And(
				HaveField("ServingPod", Not(BeElementOf(lost.UID, ""))), HaveField("Repairs", BeEquivalentTo(2))))
			expectBothWrite()
		})

		It("leaves no mount behind", func() {
			f.Delete(writer, other)
			Eventually(f.MountPods).Should(BeEmpty())
			Eventually(tryGuest).WithArguments("cat /proc/1/mountinfo").ShouldNot(ContainSubstring("mountpoint-operator:"))
		})
	})

	It("an out-of-memory kill of the whole container is repaired, and reported as one", func() {
		proxy := f.StartProxy()
		volume := f.NewVolume(framework.WithEndpoint(proxy.URL), framework.WithAttribute("mountpointContainerResourcesLimitsMemory", "256Mi"))
		pod := startPod("starved", volume)
		if framework.Engine() == v1alpha1.EngineRclone {
			proxy.RefuseUploadsWith(http.StatusForbidden, "AccessDenied")
		}
		f.Sh(pod, "echo kept >/data/before")
		mounter := pidOf(f.MountPodOf(pod), "mountpoint-operator mounte[r]")

		// A process in the container's cgroup takes memory until the kernel kills them all.
		guest(`sh -c 'echo $$ >/sys/fs/cgroup$(cut -d: -f3 /proc/%s/cgroup)/cgroup.procs && exec tail /dev/zero' || [ $? = 137 ]`, mounter)
		Eventually(tryGuest).WithArguments("dmesg").Should(ContainSubstring("Killed process " + mounter + " (mountpoint-oper)"))
		proxy.Restore()
		expectEvent(pod, repaired+`OOMKilled`)
		expectWrites(pod, "/data", volume, "")
		Eventually(f.S3.Get).WithArguments(volume.Bucket, "before").Should(BeEquivalentTo("kept\n"))
		Expect(f.Restarts(pod)).To(BeZero())
		f.Delete(pod)
	})

	It("only the probe waits for a connection that has no engine yet", func() {
		proxy := f.StartProxy()
		volume := f.NewVolume(framework.WithEndpoint(proxy.URL))
		proxy.Intercept(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })
		pod := f.CreatePod("early", restricted("s0:c1,c2", framework.Mount(volume))...)
		Eventually(pluginWaits).Should(ConsistOf(wait{Call: unix.SYS_GETXATTR, ForAudit: true}))

		By("ending that connection, and mounting another")
		expectEvent(pod, names.ReasonMountFailed)
		proxy.Restore()
		f.WaitRunning(pod)
		expectWrites(pod, "/data", volume, "")
		f.Delete(pod)
	})

	It("a frozen engine delays no other volume, and audit makes no look-up wait for it", func() {
		By("mounting a volume before there is an audit rule, so that audit has never asked its engine")
		guest("auditctl -D")
		DeferCleanup(guest, "augenrules --load")
		volume := f.NewVolume()
		f.S3.Put(volume.Bucket, "sub/keep", nil)
		staying, leaving := startPod("staying", volume, mountSubPath(volume)), startPod("leaving", volume, mountSubPath(volume))
		makeEmptyDir(staying)
		engine := engineOf(staying)
		guest("kill -STOP %s; augenrules --load", engine)
		DeferCleanup(guest, "kill -CONT %s || true", engine)

		// The path is spelled out, as the shell would ask the engine to expand a pattern.
		guest("timeout -s KILL 60 stat --cached=always -c %%d /var/lib/kubelet/pods/%s/volumes/kubernetes.io~csi/%s/mount", staying.UID, volume.Claim.Spec.VolumeName)
		expectEvent(staying, names.ReasonEngineUnresponsive)
		// The volume's probe asks the engine, as does the end of a sweep, and its keeper of directories.
		probe := wait{Call: unix.SYS_STATFS}
		keeper := And(Not(Equal(probe)), HaveField("ForAudit", false))
		probesAndKeeper := Or(ConsistOf(probe, keeper), ConsistOf(probe, probe, keeper))
		Eventually(pluginWaits).Should(probesAndKeeper)
		f.Delete(leaving)

		By("mounting, repairing and unmounting another")
		otherVolume := f.NewVolume()
		other := startPod("unaffected", otherVolume)
		emptyDir := makeEmptyDir(other)
		guest("kill -KILL %s", engineOf(other))
		expectEvent(other, repaired)
		expectWrites(other, "/data", otherVolume, "")
		Eventually(f.TrySh).WithArguments(other, "ls "+emptyDir).Should(BeEmpty())
		f.Delete(other)
		Expect(pluginWaits()).To(probesAndKeeper)

		guest("kill -CONT %s", engine)
		expectWrites(staying, "/data", volume, "")
		f.Delete(staying)
	})

	It("a shutdown waits for the last writes and their uploads, and not for idle mount pods", func() {
		idleVolume := f.NewVolume()
		idle := startPod("idle", idleVolume)
		Expect(guest(`systemctl show --value -p TimeoutStopUSec "$(grep -o 'cri-containerd-[0-9a-f]*.scope' /proc/%s/cgroup)"`, engineOf(idle))).To(Equal("1d"))

		// The writer has a file open, and is silent for longer than a pod's usual grace before it goes on.
		// The file is its standard output, as Mountpoint takes the end of a redirection for the file's close.
		const size = 1 << 20
		proxy := f.StartProxy()
		volume := f.NewVolume(framework.WithEndpoint(proxy.URL))
		writer := startPod("last-words", volume, framework.Once(), framework.Grace(4*time.Minute), framework.Shell(fmt.Sprintf(`
			trap ended=1 TERM; exec >/data/open; echo first; touch /tmp/open
			until [ "$ended" ]; do sleep 1 || true; done
			sleep 35; echo second; exec >/dev/null; exec workload write late=%d`, size)))
		Eventually(f.TrySh).WithArguments(writer, "ls /tmp").Should(Equal("open\n"))
		f.WaitReady()
		restarts := pluginRestarts()
		proxy.Slow(8 * time.Second)

		powerOff()
		Expect(f.S3.Get(volume.Bucket, "open")).To(BeEquivalentTo("first\nsecond\n"))
		Expect(f.Whole(volume.Bucket, "late", size)).To(Succeed())

		waitForBoot(restarts)
		expectWrites(idle, "/data", idleVolume, "")
		f.Delete(idle, writer)
	})

	It("a shutdown ends though the store refuses an upload, which is made after the boot", framework.RcloneOnly, func() {
		proxy := f.StartProxy()
		volume := f.NewVolume(framework.WithEndpoint(proxy.URL))
		pod := startPod("refused", volume)
		proxy.RefuseUploadsWith(http.StatusForbidden, "AccessDenied")
		f.Sh(pod, "echo kept >/data/file")
		restarts := pluginRestarts()

		powerOff()
		Expect(f.S3.Get(volume.Bucket, "file")).Error().To(HaveOccurred())
		proxy.Restore()
		waitForBoot(restarts)
		Eventually(f.S3.Get).WithArguments(volume.Bucket, "file").Should(BeEquivalentTo("kept\n"))
		f.Delete(pod)
	})

	It("SELinux has denied nothing, though it does deny and record a pod's use of a file with other categories", func() {
		expectWholeAuditLog()
		Expect(denials()).To(BeEmpty())

		pod := f.StartPod("outsider", restricted("s0:c5,c6")...)
		f.Sh(pod, "echo mine >/tmp/file; cat /tmp/file /etc/hosts")
		guest("chcon -l s0:c7,c8 /var/lib/kubelet/pods/%s/etc-hosts", pod.UID)
		Expect(f.TrySh(pod, "cat /etc/hosts")).Error().To(MatchError(ContainSubstring("Permission denied")))
		Eventually(denials).Should(MatchRegexp(`container_file_t:s0:c7,c8 .*permissive=0`))
	})
})
