package framework

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// Names in the default installation.
const (
	DriverName        = "s3.csi.aws.com"
	OperatorNamespace = names.DefaultNamespace
	MountNamespace    = "mountpoint-mounts"
	// DriverSecretName is the Secret with the driver's keys.
	DriverSecretName = "aws-secret"
)

var ours = client.MatchingLabels{names.LabelName: names.Binary}

// DefaultCluster returns the MountpointCluster of the default installation: the local S3 server,
// the driver's Secret and the engine under test.
func (f *Framework) DefaultCluster() *v1alpha1.MountpointCluster {
	cluster := &v1alpha1.MountpointCluster{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterName}}
	spec := &cluster.Spec
	spec.Engine = Engine()
	spec.S3 = v1alpha1.S3Spec{Endpoint: S3Endpoint, Region: testenv.Region, ForcePathStyle: true, CredentialsSecret: DriverSecretName}
	spec.Node.KubeletDir = f.cluster.options.KubeletDir
	if imageArchive() != "" {
		// Images from hack/images.sh have this built in.
		env := []v1alpha1.EnvVar{{Name: "AWS_EC2_METADATA_DISABLED", Value: "true"}}
		spec.Node.Env, spec.Controller.Env, spec.MountPods.Env = env, env, env
	}
	return cluster
}

// DriverSecret returns the Secret that DefaultCluster names, for an operator in that namespace.
func (f *Framework) DriverSecret(namespace string) *corev1.Secret {
	return f.KeySecret(namespace, DriverSecretName, accessKey, secretKey)
}

// InstallOperator installs or upgrades the operator with `manifests`, and makes the driver's
// Secret. It creates no MountpointCluster, and does not wait for the operator's pod.
func (f *Framework) InstallOperator(image, namespace string) {
	GinkgoHelper()
	f.installManifests(manifests(f.Binary, image, namespace), namespace)
}

func (f *Framework) installManifests(text, namespace string) {
	GinkgoHelper()
	f.Apply(text, "--force-conflicts")
	Expect(client.IgnoreAlreadyExists(f.Client.Create(background, f.DriverSecret(namespace)))).To(Succeed())
	Eventually(func() error {
		return errors.Join(f.Client.List(background, &v1alpha1.MountpointClusterList{}), f.Client.List(background, &v1alpha1.S3MountList{}))
	}).Should(Succeed())
}

// Install installs the operator, creates the MountpointCluster and waits until all is ready.
// It is for Bare specs.
func (f *Framework) Install(cluster *v1alpha1.MountpointCluster) {
	GinkgoHelper()
	f.InstallOperator(Image, OperatorNamespace)
	Expect(f.Client.Create(background, cluster)).To(Succeed())
	f.WaitReady()
}

// InstallRelease is Install with the released binary and its manifests. InstallOperator upgrades it.
func (f *Framework) InstallRelease(cluster *v1alpha1.MountpointCluster) {
	GinkgoHelper()
	mustRun(exec.Command(testenv.RepoPath("hack", "images.sh"), "released"))
	f.LoadImage(releasedImageFolder())
	f.installManifests(manifests(testenv.Program("released"), ReleasedImage, OperatorNamespace), OperatorNamespace)
	Expect(f.Client.Create(background, cluster)).To(Succeed())
	f.WaitReady()
}

func releasedImageFolder() string { return testenv.RepoPath("bin", "images", "released") }

func (f *Framework) installDefault() {
	GinkgoHelper()
	By("installing the operator")
	cluster := f.DefaultCluster()
	f.Install(cluster)
	operator := operatorDeployment()
	Expect(f.Refresh(operator)).To(Succeed())
	f.cluster.operator, f.cluster.spec = operator.Spec, cluster.Spec
}

// Uninstall deletes the MountpointCluster, then all that `manifests` made in that namespace.
func (f *Framework) Uninstall(namespace string) {
	GinkgoHelper()
	f.DiscardCluster()
	f.Delete(f.DefaultCluster())
	cmd := exec.Command("kubectl", "delete", "--ignore-not-found", "--timeout", Timeout.String(), "-f", "-")
	cmd.Stdin = strings.NewReader(manifests(f.Binary, Image, namespace))
	mustRun(cmd)
}

func manifests(binary, image, namespace string) string {
	GinkgoHelper()
	return mustRun(exec.Command(binary, "manifests", "--image", image, "--namespace", namespace))
}

func operatorDeployment() *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: OperatorNamespace, Name: names.Operator}}
}

// Cluster returns the MountpointCluster.
func (f *Framework) Cluster() *v1alpha1.MountpointCluster {
	GinkgoHelper()
	cluster := f.DefaultCluster()
	Expect(f.Refresh(cluster)).To(Succeed())
	return cluster
}

// EditCluster changes the MountpointCluster's spec, and does not wait.
func (f *Framework) EditCluster(change func(*v1alpha1.MountpointClusterSpec)) {
	GinkgoHelper()
	cluster := f.DefaultCluster()
	f.Update(cluster, func() { change(&cluster.Spec) })
}

// UpdateCluster changes the MountpointCluster's spec, and waits until all is ready.
func (f *Framework) UpdateCluster(change func(*v1alpha1.MountpointClusterSpec)) {
	GinkgoHelper()
	f.EditCluster(change)
	f.WaitReady()
}

// WaitReady waits until Ready finds nothing amiss.
func (f *Framework) WaitReady() {
	GinkgoHelper()
	Eventually(f.Ready).Should(Succeed())
}

// Ready returns nil if the MountpointCluster is Ready for its current spec, and every Deployment
// and DaemonSet of ours, the spares too, has rolled out.
func (f *Framework) Ready() error {
	cluster := f.DefaultCluster()
	if err := f.Refresh(cluster); err != nil {
		return err
	}
	ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady)
	if ready == nil || ready.ObservedGeneration != cluster.Generation {
		return errors.New("the operator has not reported on the MountpointCluster's spec")
	}
	if ready.Status != metav1.ConditionTrue {
		return fmt.Errorf("the MountpointCluster is not Ready: %s: %s", ready.Reason, ready.Message)
	}
	return f.rolledOut(&cluster.Spec)
}

func (f *Framework) rolledOut(spec *v1alpha1.MountpointClusterSpec) error {
	var deployments appsv1.DeploymentList
	var daemonSets appsv1.DaemonSetList
	if err := errors.Join(f.Client.List(background, &deployments, ours), f.Client.List(background, &daemonSets, ours)); err != nil {
		return err
	}
	// A new operator image changes no generation, so until that operator acts all else looks done.
	images := map[names.Component]string{}
	note := func(pod corev1.PodTemplateSpec) {
		images[names.Component(pod.Labels[names.LabelComponent])] = pod.Spec.Containers[0].Image
	}
	for _, d := range deployments.Items {
		note(d.Spec.Template)
		want, status := *d.Spec.Replicas, d.Status
		if status.ObservedGeneration != d.Generation || status.Replicas != want || status.UpdatedReplicas != want || status.ReadyReplicas != want {
			return fmt.Errorf("deployment %s has not rolled out", d.Name)
		}
	}
	for _, d := range daemonSets.Items {
		note(d.Spec.Template)
		want, status := d.Status.DesiredNumberScheduled, d.Status
		if status.ObservedGeneration != d.Generation || status.UpdatedNumberScheduled != want || status.NumberReady != want {
			return fmt.Errorf("daemon set %s has not rolled out", d.Name)
		}
	}
	for component, chosen := range map[names.Component]string{
		names.ComponentController: spec.Controller.Image, names.ComponentNode: spec.Node.Image, names.ComponentMounter: spec.MountPods.Image,
	} {
		if got, want := images[component], cmp.Or(chosen, images[names.ComponentOperator]); got != "" && want != "" && got != want {
			return fmt.Errorf("the %s still has the image %s, not %s", component, got, want)
		}
	}
	return nil
}
