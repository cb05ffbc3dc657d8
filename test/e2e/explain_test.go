package e2e

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/explain"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// Flags for the two kinds of user. The tenant has the role "edit" in the spec's namespace.
const (
	asAdmin  = "--as="
	asTenant = "--as=tenant"
)

func admitTenant() {
	f.Create(&rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "tenant"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "edit"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "tenant"}},
	})
}

// wantedCause is what `explain` must say. cause and fix are regular expressions.
type wantedCause struct{ link, reason, cause, fix string }

// expectDiagnosis waits until `explain` gives the diagnosis to each user, and returns the identity that the first one is shown.
func expectDiagnosis(object string, want wantedCause, users ...string) string {
	GinkgoHelper()
	var chains []explain.Chain
	for _, user := range users {
		Eventually(func(g Gomega) {
			result := f.CLI("explain", object, "-n", f.Namespace, user, "-o", "json")
			g.Expect(result.ExitCode).To(Equal(1), "%+v", result)
			var report explain.Diagnosis
			g.Expect(json.Unmarshal([]byte(result.Stdout), &report)).To(Succeed())
			chain := report.Volumes[0]
			g.Expect(chain.Links[len(chain.Links)-1]).To(And(HaveField("Name", want.link), HaveField("State", explain.Broken)), result.Stdout)
			g.Expect(chain).To(And(HaveField("Reason", want.reason), HaveField("Cause", MatchRegexp(want.cause)), HaveField("Fix", MatchRegexp(want.fix))))
			chains = append(chains, chain)
		}).WithPolling(time.Second).Should(Succeed(), user)
		GinkgoWriter.Println(f.CLI("explain", object, "-n", f.Namespace, user).Stdout)
	}
	return chains[0].Identity
}

// unpackArchive returns the files of a support archive, by their paths below its top directory.
func unpackArchive(path string) map[string]string {
	GinkgoHelper()
	file, err := os.Open(path)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(file.Close)
	plain, err := gzip.NewReader(file)
	Expect(err).NotTo(HaveOccurred())
	files := map[string]string{}
	for archive := tar.NewReader(plain); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		Expect(err).NotTo(HaveOccurred())
		content, err := io.ReadAll(archive)
		Expect(err).NotTo(HaveOccurred())
		_, name, _ := strings.Cut(header.Name, "/")
		files[name] = string(content)
	}
}

var _ = Describe("The command line", Ordered, ContinueOnFailure, func() {
	const wrongKey, appPassword = "not-the-right-key", "the-app's-own-password"
	var (
		pods    = map[string]*corev1.Pod{}
		volumes = map[string]*framework.Volume{}
	)

	// All the faults are set going at once, as most of the time goes in waiting for the kubelet.
	BeforeAll(func() {
		// The pod with two volumes of one handle can stay Terminating, so a new cluster is the quicker clean-up.
		f.DiscardCluster()
		admitTenant()
		keys := f.KeySecret(f.Namespace, "wrong-key", "nobody", wrongKey)
		f.Create(keys)
		for name, options := range map[string][]framework.VolumeOption{
			"healthy":     nil,
			"no-bucket":   {framework.WithBucket("no-such-bucket")},
			"wrong-key":   {framework.WithSecret(keys)},
			"no-secret":   {framework.WithSecret(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: f.Namespace, Name: "absent"}})},
			"unreachable": {framework.WithEndpoint(strings.Replace(framework.S3Endpoint, ":8333", ":1", 1))},
			"untrusted":   {framework.WithEndpoint(f.StartProxy(testenv.WithTLS()).URL)},
			"bad-option":  nil,
			"starved":     {framework.WithAttribute("mountpointContainerResourcesLimitsMemory", "256Mi")},
			"overwriter":  nil,
			"twins":       nil,
		} {
			volumes[name] = f.NewVolume(options...)
		}
		// Admission refuses these on create, but fails open, and volumes can be older than the operator.
		badOption, overwriter := volumes["bad-option"].PV, volumes["overwriter"].PV
		f.Update(badOption, func() { badOption.Spec.MountOptions = append(badOption.Spec.MountOptions, "uid=nobody") })
		f.Update(overwriter, func() { overwriter.Spec.MountOptions = []string{"allow-delete"} })
		twin := f.NewVolume(func(v *framework.Volume) { v.PV.Spec.CSI.VolumeHandle = volumes["twins"].PV.Spec.CSI.VolumeHandle })
		unbound := f.BuildVolume(framework.WithBucket("unused")).Claim
		unbound.Name, unbound.Spec.VolumeName, unbound.Spec.StorageClassName = "unbound", "", new("no-such-class")
		f.Create(unbound)

		options := map[string][]framework.PodOption{
			"healthy": {func(pod *corev1.Pod) {
				pod.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "DATABASE", Value: appPassword}}
			}},
			"twins": {framework.MountAt(twin, corev1.VolumeMount{MountPath: "/twin"})},
		}
		for name, volume := range volumes {
			pods[name] = f.CreatePod(name, append(options[name], framework.Mount(volume), framework.OnNode(f.Node1))...)
		}
		f.CreatePod("unbound", framework.MountClaim(unbound.Name))
		f.CreatePod("user-namespace", framework.Mount(volumes["healthy"]), framework.OnNode(f.Node1), func(pod *corev1.Pod) { pod.Spec.HostUsers = new(false) })
		f.WaitRunning(pods["healthy"], pods["starved"])
	})

	It("says that a healthy pod and its claim are healthy, and as whom they sign in", func() {
		for _, object := range []string{"pod/healthy", "pvc/" + volumes["starved"].Claim.Name} {
			admin := f.CLI("explain", object, "-n", f.Namespace)
			Expect(admin).To(HaveField("ExitCode", 0))
			Expect(admin.Stdout).To(HavePrefix("%s in namespace %s is healthy.\n", object, f.Namespace))
			Expect(admin.Stdout).To(MatchRegexp(`engine +ok +%s is serving\n\n +Identity: +the driver's Secret`, framework.Engine()))
			tenant := f.CLI("explain", object, "-n", f.Namespace, asTenant)
			Expect(tenant).To(HaveField("ExitCode", 0))
			Expect(tenant.Stdout).To(And(ContainSubstring("is healthy, as far as your rights show"), MatchRegexp(`mount pod +hidden`)))
			GinkgoWriter.Println(admin.Stdout, tenant.Stdout)
		}
	})

	DescribeTable("names the true cause, to an admin and to a tenant, for", func(object string, want wantedCause) {
		expectDiagnosis(object, want, asAdmin, asTenant)
	},
		Entry("an unbound claim", "pod/unbound", wantedCause{explain.LinkClaim, "ClaimUnbound", `no-such-class"? (does not exist|not found)`, "class"}),
		Entry("an unbound claim, asked about itself", "pvc/unbound", wantedCause{explain.LinkClaim, "ClaimUnbound", "no-such-class", "class"}),
		Entry("a missing bucket", "pod/no-bucket", wantedCause{explain.LinkEngine, names.ReasonMountFailed, `no-such-bucket.*the bucket does not exist`, "create"}),
		Entry("a wrong key", "pod/wrong-key", wantedCause{explain.LinkEngine, names.ReasonMountFailed, "InvalidAccessKeyId", "Secret"}),
		Entry("a missing Secret", "pod/no-secret", wantedCause{explain.LinkVolume, "SecretMissing", "secret absent", "create that Secret"}),
		Entry("an unreachable endpoint", "pod/unreachable", wantedCause{explain.LinkEngine, names.ReasonMountFailed, `:1 is unreachable \(connection refused\)`, "check the address"}),
		Entry("an untrusted certificate", "pod/untrusted", wantedCause{explain.LinkEngine, names.ReasonMountFailed, "certificate .* is not trusted", `spec\.s3\.caBundle`}),
		Entry("a bad option", "pod/bad-option", wantedCause{explain.LinkVolume, names.ReasonInvalidVolume, `option "uid" cannot be "nobody"`, "whole number"}),
		Entry("a duplicate handle", "pod/twins", wantedCause{explain.LinkVolume, names.ReasonDuplicateHandle, "the same volumeHandle", "own"}),
		Entry("hostUsers: false", "pod/user-namespace", wantedCause{explain.LinkPod, "UserNamespace", "hostUsers: false", "remove hostUsers"}),
	)

	It("blames only pods that really cannot start", func() {
		for _, name := range []string{"twins", "user-namespace", "no-secret", "bad-option"} {
			Expect(f.Kubectl("get", "pod", name, "-n", f.Namespace, "-o", "jsonpath={.status.phase}")).To(Equal("Pending"), name)
		}
	})

	It("names the identity whose key is wrong", func() {
		identity := expectDiagnosis("pod/wrong-key", wantedCause{link: explain.LinkEngine, reason: names.ReasonMountFailed}, asAdmin)
		Expect(identity).To(Equal("Secret " + f.Namespace + "/wrong-key"))
	})

	It("names an engine that was killed for memory, though the mount is repaired", func() {
		f.S3.Put(volumes["starved"].Bucket, "file", []byte("intact"))
		starveEngine(f.MountPodOf(pods["starved"]))
		f.WaitForEvent(pods["starved"], names.ReasonMountRepaired)
		Expect(f.Sh(pods["starved"], "cat /data/file")).To(Equal("intact"))
		expectDiagnosis("pod/starved", wantedCause{explain.LinkEngine, "EngineOutOfMemory", "OOMKilled", "mountpointContainerResourcesLimitsMemory"}, asAdmin, asTenant)
	})

	It("names a write that Mountpoint refused for want of allow-overwrite", framework.MountpointOnly, func() {
		f.WaitRunning(pods["overwriter"])
		f.Sh(pods["overwriter"], "echo old >/data/report")
		Expect(f.TrySh(pods["overwriter"], "echo new >/data/report")).Error().To(MatchError(ContainSubstring("Operation not permitted")))
		expectDiagnosis("pod/overwriter", wantedCause{explain.LinkEngine, names.ReasonOperationRefused, `"report".*overwrite.* was refused`, "add the mount option allow-overwrite"}, asAdmin, asTenant)
		Expect(f.CLI("logs", "pod/overwriter", "-n", f.Namespace)).To(And(HaveField("ExitCode", 0), HaveField("Stdout", MatchRegexp(`WARN .*report`))))
	})

	It("names allow-overwrite as the reason that an engine which cannot withhold it does not mount", framework.RcloneOnly, framework.S3FSOnly, func() {
		expectDiagnosis("pod/overwriter", wantedCause{explain.LinkVolume, names.ReasonInvalidVolume, string(framework.Engine()), "allow-overwrite"}, asAdmin, asTenant)
	})

	It("prints the engine's log for a workload, to an admin alone", func() {
		mountPod := f.MountPodOf(pods["healthy"])
		Expect(f.CLI("logs", "pod/healthy", "-n", f.Namespace).Stdout).To(And(Not(BeEmpty()), Equal(f.Kubectl("logs", "-n", mountPod.Namespace, mountPod.Name))))
		Expect(strings.Count(f.CLI("logs", "healthy", "-n", f.Namespace, "--tail=1").Stdout, "\n")).To(Equal(1))
		Expect(f.CLI("logs", "pod/healthy", "-n", f.Namespace, asTenant)).To(And(
			HaveField("ExitCode", 2), HaveField("Stdout", ""), HaveField("Stderr", ContainSubstring(`"explain pod/healthy" shows`))))
	})

	It("shows the failing mounts first in its status, also as a kubectl plugin", func() {
		plugins := GinkgoT().TempDir()
		Expect(os.Symlink(f.Binary, filepath.Join(plugins, "kubectl-mountpoint"))).To(Succeed())
		GinkgoT().Setenv("PATH", plugins+":"+os.Getenv("PATH"))
		text, err := f.TryKubectl("mountpoint", "status")
		GinkgoWriter.Println(text)
		Expect(err).To(MatchError(ContainSubstring("exit code 1")))
		Expect(text).To(MatchRegexp(`(?s)^Problems.*/no-bucket: .*does not exist.*NodeDaemonSet +yes.*node1 +yes.* (Failed|Pending) .*/no-bucket\n.* Mounted .*/healthy`))
	})

	It("gathers objects, events and logs, and no secret", func() {
		path := filepath.Join(GinkgoT().TempDir(), "support.tar.gz")
		Expect(f.CLI("gather", "--file", path)).To(HaveField("ExitCode", 0))
		files, plugin := unpackArchive(path), f.PluginOn(f.Node1)
		Expect(files).To(HaveKeyWithValue("events.txt", ContainSubstring("InvalidAccessKeyId")))
		Expect(files).To(HaveKeyWithValue("mountpointcluster/cluster.yaml", ContainSubstring("credentialsSecret: "+f.Cluster().Spec.S3.CredentialsSecret)))
		Expect(files).To(HaveKey("pod/" + f.Namespace + "/healthy.yaml"))
		Expect(files).To(HaveKeyWithValue(HavePrefix("logs/"+plugin.Namespace+"/"+plugin.Name+"/"), ContainSubstring("no-such-bucket")))
		driverKey := string(f.DriverSecret(framework.OperatorNamespace).Data["access_key"])
		for name, content := range files {
			for _, secret := range []string{driverKey, wrongKey, appPassword, "PRIVATE KEY", "eyJhbGciOi"} {
				Expect(content).NotTo(Or(ContainSubstring(secret), ContainSubstring(base64.RawStdEncoding.EncodeToString([]byte(secret)))), name)
			}
		}
	})

	It("names a node plugin that is down", func() {
		plugin := f.PluginOn(f.Node2)
		f.Update(plugin, func() { plugin.Spec.Containers[0].Image = "localhost/no-such-image" })
		Eventually(f.Processes).WithArguments(plugin).Should(BeEmpty())
		latecomer := f.CreatePod("latecomer", framework.Mount(f.NewVolume()), func(pod *corev1.Pod) { pod.Spec.NodeName = f.Node2.Name })
		expectDiagnosis("pod/latecomer", wantedCause{explain.LinkPlugin, "NodePluginDown", plugin.Name + ".* is not ready: .*Image", "describe pod " + plugin.Name}, asAdmin)
		expectDiagnosis("pod/latecomer", wantedCause{explain.LinkPlugin, "NodePluginDown", "cannot reach the node plugin", "an admin"}, asTenant)

		f.Delete(plugin, latecomer)
		Eventually(f.Mounts).ShouldNot(ContainElement(HaveField("Spec.NodeName", f.Node2.Name)))
		Eventually(f.MountPods).ShouldNot(ContainElement(HaveField("Spec.NodeName", f.Node2.Name)))
		f.WaitReady()
	})

	It("names a full node", func(ctx context.Context) {
		var present corev1.PodList
		Expect(f.Client.List(ctx, &present, client.MatchingFields{"spec.nodeName": f.Node2.Name})).To(Succeed())
		f.Node2.SetMaxPods(len(present.Items) + 1)
		// The node's spare holds room for one mount pod, but not for two.
		f.CreatePod("last-slot", framework.Mount(f.NewVolume()), framework.MountAt(f.NewVolume(), corev1.VolumeMount{MountPath: "/second"}), framework.OnNode(f.Node2))
		expectDiagnosis("pod/last-slot", wantedCause{explain.LinkMountPod, "NodeFull", "Too many pods", "make room"}, asAdmin, asTenant)
	})
})

var _ = Describe("The command line, without a MountpointCluster,", func() {
	It("names that as the cause", func() {
		admitTenant()
		Expect(f.CLI("status")).To(And(HaveField("ExitCode", 0), HaveField("Stdout", HavePrefix("No problems found."))))
		f.Delete(&v1alpha1.MountpointCluster{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterName}})
		f.CreatePod("early", framework.Mount(f.NewVolume()))
		expectDiagnosis("pod/early", wantedCause{explain.LinkDriver, "NoMountpointCluster", "there is no MountpointCluster", "create a MountpointCluster"}, asAdmin)
		Expect(f.CLI("status")).To(And(HaveField("ExitCode", 1), HaveField("Stdout", ContainSubstring("mountpointcluster/cluster: it does not exist"))))
	})
})
