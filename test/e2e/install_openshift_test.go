package e2e

import (
	"net/http"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

var _ = It("As on OpenShift, a refused plugin gets its label's command, and the cluster's proxy and CAs reach the engine", framework.Bare, framework.Long, func() {
	const namespace = framework.OperatorNamespace
	store := f.StartProxy(testenv.WithTLS())
	proxy, _ := testenv.StartClusterProxy(framework.HostIP, store.URL)
	deadEnd := f.StartServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
	assignUIDsAsOpenShiftDoes()
	f.InstallOperator(framework.Image, namespace)
	f.Kubectl("label", "--overwrite", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
	apiServer := f.Kubectl("get", "service/kubernetes", "-o", "jsonpath={.spec.clusterIP}")
	f.Kubectl("set", "env", "-n", namespace, "deployment/"+names.Operator, "HTTPS_PROXY="+proxy, "NO_PROXY="+apiServer)
	f.Kubectl("rollout", "status", "-n", namespace, "deployment/"+names.Operator, "--timeout="+framework.Timeout.String())

	cluster := f.DefaultCluster()
	cluster.Spec.S3.Endpoint = strings.Replace(deadEnd.URL, "http:", "https:", 1)
	cluster.Spec.StorageClasses = []v1alpha1.StorageClassSpec{{Name: "s3"}}
	f.Create(cluster)

	By("injecting the CA that the operator asks for")
	trusted := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "mountpoint-trusted-ca"}}
	Eventually(f.Refresh).WithArguments(trusted).Should(Succeed())
	Expect(trusted.Labels).To(HaveKeyWithValue("config.openshift.io/inject-trusted-cabundle", "true"))
	f.Update(trusted, func() { trusted.Data = map[string]string{"ca-bundle.crt": string(store.CA)} })

	By("running the command that the condition gives")
	var message string
	Eventually(func() string {
		message = f.Kubectl("get", "mountpointcluster/cluster", "-o", `jsonpath={.status.conditions[?(@.type=="NodeDaemonSetReady")].message}`)
		return message
	}).Should(ContainSubstring("kubectl label"))
	_, command, _ := strings.Cut(message, "kubectl ")
	command, _, _ = strings.Cut(command, "\n")
	f.Kubectl(strings.Fields(command)...)
	f.WaitReady()

	By("provisioning and writing, which only the proxy and the CA make possible")
	claim := dynamicClaim("data", "s3", corev1.ReadWriteMany)
	f.Create(claim)
	bucket, key := provisionedFile(provisionedVolume(claim), "file")
	f.Sh(f.StartPod("writer", framework.MountClaim(claim.Name), framework.NonRoot()), "echo proxied >/data/file")
	Eventually(f.S3.Get).WithArguments(bucket, key).Should(BeEquivalentTo("proxied\n"))
})
