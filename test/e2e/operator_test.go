package e2e

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/certs"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
)

func operandMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: framework.OperatorNamespace, Name: name}
}

// clusterCondition is for polling. It returns "Status Reason: message", or "" if there is no such condition.
func clusterCondition(conditionType string) func() string {
	return func() string {
		if c := meta.FindStatusCondition(f.Cluster().Status.Conditions, conditionType); c != nil {
			return fmt.Sprintf("%s %s: %s", c.Status, c.Reason, c.Message)
		}
		return ""
	}
}

// expectRest fails if any of our service accounts writes anything but a lease for that long.
func expectRest(period time.Duration) {
	GinkgoHelper()
	log, err := os.Open(f.StatePath("log", "audit.log"))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(log.Close)
	Expect(log.Seek(0, io.SeekEnd)).Error().NotTo(HaveOccurred())
	time.Sleep(period)

	var leases int
	var writes []string
	for lines := bufio.NewReader(log); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			break
		}
		Expect(err).NotTo(HaveOccurred())
		var event auditv1.Event
		if json.Unmarshal(line, &event) != nil {
			continue // The log was opened in the middle of a line.
		}
		switch {
		case !strings.Contains(event.User.Username, ":mountpoint-") || slices.Contains([]string{"get", "list", "watch"}, event.Verb):
		case event.ObjectRef != nil && event.ObjectRef.Resource == "leases":
			leases++
		default:
			writes = append(writes, event.User.Username+" "+event.Verb+" "+event.RequestURI)
		}
	}
	Expect(leases).To(BeNumerically(">", 0), "the audit log does not show our requests")
	Expect(writes).To(BeEmpty())
}

func expectBackAfterDeletion(ctx context.Context, object client.Object) {
	GinkgoHelper()
	Expect(f.Refresh(object)).To(Succeed())
	uid := object.GetUID()
	Expect(f.Client.Delete(ctx, object)).To(Succeed())
	framework.Within(5*time.Second, fmt.Sprintf("a deleted %T is back", object), func(g Gomega) {
		g.Expect(f.Refresh(object)).To(Succeed())
		g.Expect(object.GetUID()).NotTo(Equal(uid))
	})
}

// awaitCounts waits until the status, whose counts are written at a limited rate, has caught up.
func awaitCounts(mounts, volumes int) {
	GinkgoHelper()
	Eventually(func() []string {
		return strings.Fields(f.Kubectl("get", "mountpointcluster", "cluster", "--no-headers"))[:5]
	}).
		WithPolling(time.Second).Should(Equal([]string{"cluster", "True", "2", fmt.Sprint(mounts), fmt.Sprint(volumes)}))
}

var _ = Describe("The operator", func() {
	It("undoes changes to its objects, keeps other people's fields, and then rests", func(ctx SpecContext) {
		f.StartPod("holder", framework.Mount(f.NewVolume()))
		cluster := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
		for _, object := range []client.Object{
			&storagev1.CSIDriver{ObjectMeta: cluster(framework.DriverName)},
			&rbacv1.ClusterRoleBinding{ObjectMeta: cluster(names.Node)},
			&admissionv1.ValidatingWebhookConfiguration{ObjectMeta: cluster(names.Webhook)},
			&corev1.Service{ObjectMeta: operandMeta(names.Webhook)},
			&appsv1.DaemonSet{ObjectMeta: metav1.ObjectMeta{Namespace: framework.MountNamespace, Name: names.Spare}},
		} {
			expectBackAfterDeletion(ctx, object)
		}

		plugin := &appsv1.DaemonSet{ObjectMeta: operandMeta(names.Node)}
		f.Update(plugin, func() {
			plugin.Annotations["example.test/theirs"] = "stays"
			plugin.Spec.RevisionHistoryLimit = new(int32(9))
		})
		framework.Within(5*time.Second, "a changed field is back", func(g Gomega) {
			g.Expect(f.Refresh(plugin)).To(Succeed())
			g.Expect(plugin.Spec.RevisionHistoryLimit).To(HaveValue(BeEquivalentTo(2)))
		})
		Expect(plugin.Annotations).To(HaveKeyWithValue("example.test/theirs", "stays"))

		for _, isDefault := range []bool{true, false} {
			f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) {
				spec.StorageClasses = []v1alpha1.StorageClassSpec{{Name: "s3", Default: isDefault}}
			})
			Expect(strings.Contains(f.Kubectl("get", "storageclass", "s3"), "(default)")).To(Equal(isDefault))
		}

		f.Kubectl("wait", "mountpointcluster/cluster", "--for=condition=Ready")
		awaitCounts(1, 1)
		expectRest(8 * time.Second)
	})

	It("writes nothing but leases in ten minutes at rest", framework.Long, func() {
		f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) {
			spec.StorageClasses = []v1alpha1.StorageClassSpec{{Name: "s3"}}
		})
		f.StartPod("holder", framework.Mount(f.NewVolume()))
		f.WaitReady()
		awaitCounts(1, 1)
		expectRest(10 * time.Minute)
	})

	It("changes the webhook's certificate with no restart and no failed call", func(ctx SpecContext) {
		bad := f.BuildVolume(framework.WithOptions("uid=nobody")).PV
		// A call that fails is not an error but an admission, since the webhook fails open.
		refused := MatchError(ContainSubstring("cannot be mounted"))
		try := func() error { return f.Client.Create(context.WithoutCancel(ctx), bad.DeepCopy(), client.DryRunAll) }
		Eventually(try).Should(refused)
		controllers, err := f.ComponentPods(names.ComponentController)
		Expect(err).NotTo(HaveOccurred())

		calling, stop := context.WithCancel(ctx)
		stopped := make(chan struct{})
		DeferCleanup(func() { <-stopped })
		defer stop()
		go func() {
			defer GinkgoRecover()
			defer close(stopped)
			for ; calling.Err() == nil; time.Sleep(20 * time.Millisecond) {
				Expect(try()).To(refused)
			}
		}()
		// The API server trusts the Secret's CA, beside earlier ones or at last alone.
		trusts := func(secret *corev1.Secret, alone bool) {
			GinkgoHelper()
			registration := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: names.Webhook}}
			Eventually(func(g Gomega) {
				g.Expect(errors.Join(f.Refresh(secret), f.Refresh(registration))).To(Succeed())
				ca, bundle := string(secret.Data[certs.KeyCA]), string(registration.Webhooks[0].ClientConfig.CABundle)
				g.Expect(ca != "" && strings.HasPrefix(bundle, ca) && (!alone || bundle == ca)).To(BeTrue())
			}).Should(Succeed())
		}
		issue := func(at time.Time) map[string][]byte {
			data, _, err := certs.Renew(nil, certs.DNSName(framework.OperatorNamespace), at)
			Expect(err).NotTo(HaveOccurred())
			return data
		}

		own, given := &corev1.Secret{ObjectMeta: operandMeta(names.WebhookSecret)}, &corev1.Secret{ObjectMeta: operandMeta("given"), Data: issue(time.Now())}
		f.EditCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.Certificates.SecretName = given.Name })
		Eventually(clusterCondition(v1alpha1.ConditionCertificateFallback)).Should(ContainSubstring("/given"))
		By("replacing its own when that has expired, or is deleted")
		f.Update(own, func() { own.Data = issue(time.Now().AddDate(-6, 0, 0)) })
		trusts(own, false)
		Expect(f.Client.Delete(ctx, own)).To(Succeed())
		trusts(own, false)
		By("taking up the user's Secret, and its next CA")
		f.Create(given)
		trusts(given, false)
		f.Update(given, func() { given.Data = issue(time.Now()) })
		trusts(given, true)
		Consistently(try, time.Second).Should(refused)
		stop()
		<-stopped

		for i := range controllers {
			restarts := controllers[i].Status.ContainerStatuses[0].RestartCount
			Expect(f.Restarts(&controllers[i])).To(BeEquivalentTo(restarts))
		}
	})

	It("rolls an upgrade under a reader and a writer, whose mount pods keep serving", func() {
		volume := f.NewVolume()
		f.S3.Put(volume.Bucket, "file", []byte("content"))
		reader := f.CreatePod("reader", framework.OnNode(f.Node1), framework.Mount(volume), framework.Workload("read", "-file=/data/file"))
		writer := f.CreatePod("writer", framework.OnNode(f.Node2), framework.Mount(volume), framework.Workload("write-loop"))
		f.WaitRunning(reader, writer)
		old := []*corev1.Pod{f.MountPodOf(reader), f.MountPodOf(writer)}

		f.InstallOperator(framework.NextImage, framework.OperatorNamespace)
		Eventually(func(g Gomega) {
			for _, component := range []names.Component{names.ComponentOperator, names.ComponentController, names.ComponentNode} {
				g.Expect(f.ComponentPods(component)).To(HaveEach(HaveField("Spec.Containers", ConsistOf(HaveField("Image", framework.NextImage)))))
			}
			g.Expect(f.Ready()).To(Succeed())
		}).WithTimeout(2 * framework.Timeout).Should(Succeed())

		newcomer := f.StartPod("newcomer", framework.OnNode(f.Node1), framework.Mount(volume))
		Expect(f.Sh(newcomer, "cat /data/file")).To(Equal("content"))
		Expect(f.MountPodOf(newcomer).Spec.Containers[0].Image).To(Equal(framework.NextImage))
		for i, workload := range []*corev1.Pod{reader, writer} {
			stats := f.WaitForProgress(workload)
			Expect(stats.Errors).To(BeZero(), stats.LastError)
			Expect(f.MountPodOf(workload).UID).To(Equal(old[i].UID))
			Expect(f.Restarts(old[i])).To(BeZero())
		}
	})

	It("names what keeps an operand from starting", framework.Long, func() {
		stalled := clusterCondition(v1alpha1.ConditionStalled)
		f.EditCluster(func(spec *v1alpha1.MountpointClusterSpec) {
			spec.Controller.Image, spec.Controller.ImagePullPolicy = "localhost/absent:1", corev1.PullNever
		})
		Eventually(stalled).Should(And(HavePrefix("True ImagePullFailed"), ContainSubstring("localhost/absent:1")))
		f.EditCluster(func(spec *v1alpha1.MountpointClusterSpec) {
			spec.Controller.Image, spec.Controller.ImagePullPolicy, spec.Controller.NodeSelector = "", "", map[string]string{"pool": "absent"}
		})
		Eventually(clusterCondition(v1alpha1.ConditionReady)).Should(And(HavePrefix("False Unschedulable"), ContainSubstring("selector")))
		f.UpdateCluster(func(spec *v1alpha1.MountpointClusterSpec) { spec.Controller.NodeSelector = nil })

		By("giving a command that mends a namespace which refuses the plugin")
		f.DiscardCluster()
		f.Kubectl("label", "--overwrite", "namespace", framework.OperatorNamespace, "pod-security.kubernetes.io/enforce=restricted")
		f.Delete(f.PluginOn(f.Node1))
		Eventually(stalled).Should(HavePrefix("True PodsRefused"))
		_, command, _ := strings.Cut(stalled(), "Run: kubectl ")
		command, _, _ = strings.Cut(command, "\n")
		f.Kubectl(strings.Fields(command)...)
		f.WaitReady()
	})

	It("keeps the driver working when the operands and their accounts are deleted", framework.Long, func(ctx SpecContext) {
		for _, object := range []client.Object{
			&appsv1.DaemonSet{ObjectMeta: operandMeta(names.Node)}, &appsv1.Deployment{ObjectMeta: operandMeta(names.Controller)},
			&corev1.ServiceAccount{ObjectMeta: operandMeta(names.Node)}, &corev1.ServiceAccount{ObjectMeta: operandMeta(names.Controller)},
		} {
			expectBackAfterDeletion(ctx, object)
			f.WaitReady()
		}
		f.Sh(f.StartPod("writer", framework.Mount(f.NewVolume())), "echo written >/data/file")
	})

	It("lets the last node drain", framework.Long, func() {
		for _, node := range f.Nodes() {
			f.Kubectl("drain", node.Name, "--ignore-daemonsets", "--timeout="+framework.Timeout.String())
		}
		Expect(f.ComponentPods(names.ComponentController)).To(HaveEach(HaveField("Spec.NodeName", BeEmpty())))
	})
})
