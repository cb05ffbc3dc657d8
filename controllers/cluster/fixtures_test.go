package cluster

import (
	. "github.com/onsi/ginkgo/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// These stand in for the kubelet and the built-in controllers, which envtest does not run.

func theController() *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: named(home, names.Controller)}
}

func thePlugin() *appsv1.DaemonSet { return &appsv1.DaemonSet{ObjectMeta: named(home, names.Node)} }

func theSpares() *appsv1.DaemonSet {
	return &appsv1.DaemonSet{ObjectMeta: named(mountsHome, names.Spare)}
}

func createNode(name string, ready corev1.ConditionStatus) *corev1.Node {
	GinkgoHelper()
	node := &corev1.Node{ObjectMeta: named("", name)}
	node.Labels = map[string]string{corev1.LabelOSStable: "linux"}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}
	create(node)
	edit(node, func(node *corev1.Node) { node.Spec.Taints = nil }) // Admission adds the not-ready taint.
	return node
}

func register(node string) *storagev1.CSINode {
	GinkgoHelper()
	return create(&storagev1.CSINode{ObjectMeta: named("", node), Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{{Name: driverName, NodeID: node}}}})
}

func running() corev1.PodStatus {
	return corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}}
}

func createPod(meta metav1.ObjectMeta, node string, status corev1.PodStatus, volumes ...corev1.Volume) *corev1.Pod {
	GinkgoHelper()
	pod := create(&corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
		NodeName: node, Volumes: volumes,
		SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}},
		Containers: []corev1.Container{{Name: "main", Image: "image", SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		}}},
	}})
	editStatus(pod, func(pod *corev1.Pod) { pod.Status = status })
	return pod
}

func createOperandPod(component names.Component, node string, status corev1.PodStatus) *corev1.Pod {
	GinkgoHelper()
	return createPod(objectMeta(component, home, string(component)+"-"+node), node, status)
}

func reportPlugin(desired, ready int32) {
	GinkgoHelper()
	editStatus(thePlugin(), func(set *appsv1.DaemonSet) {
		set.Status = appsv1.DaemonSetStatus{ObservedGeneration: set.Generation, DesiredNumberScheduled: desired, UpdatedNumberScheduled: desired, NumberReady: ready}
	})
}

// rollOut has the controller and the plugin running on one node, and returns their pods.
func rollOut() (controller, plugin *corev1.Pod) {
	GinkgoHelper()
	createNode("a", corev1.ConditionTrue)
	editStatus(theController(), func(deployment *appsv1.Deployment) {
		n := *deployment.Spec.Replicas
		deployment.Status = appsv1.DeploymentStatus{ObservedGeneration: deployment.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n}
	})
	reportPlugin(1, 1)
	return createOperandPod(names.ComponentController, "a", running()), createOperandPod(names.ComponentNode, "a", running())
}

// buildVolume returns a volume that is bound to the claim of the same name in "default".
func buildVolume(name, driver string) *corev1.PersistentVolume {
	return &corev1.PersistentVolume{ObjectMeta: named("", name), Spec: corev1.PersistentVolumeSpec{
		Capacity:    corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany},
		ClaimRef:    &corev1.ObjectReference{Namespace: "default", Name: name},
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
			Driver: driver, VolumeHandle: name, VolumeAttributes: map[string]string{"bucketName": "bucket"},
		}},
	}}
}

func claimVolume(claim string) corev1.Volume {
	return corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}}
}

func createMount(name, node string, status v1alpha1.S3MountStatus) *v1alpha1.S3Mount {
	GinkgoHelper()
	mount := create(&v1alpha1.S3Mount{ObjectMeta: named("", name), Spec: v1alpha1.S3MountSpec{
		NodeName: node, Image: ownImage, Source: v1alpha1.MountSource{VolumeName: "data", VolumeHandle: "data", Engine: v1alpha1.EngineMountpoint},
	}})
	editStatus(mount, func(mount *v1alpha1.S3Mount) { mount.Status = status })
	return mount
}

func fullSettings() v1alpha1.PodSettings {
	return v1alpha1.PodSettings{
		Image: "registry.test/other:2", ImagePullPolicy: corev1.PullAlways, ImagePullSecrets: []corev1.LocalObjectReference{{Name: "pull"}},
		Resources:         &corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("1024Mi")}},
		Tolerations:       []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}},
		PriorityClassName: "important",
		Labels:            map[string]string{"team": "storage", names.LabelComponent: "mine"}, Annotations: map[string]string{"note": "hello"},
		ServiceAccountAnnotations: map[string]string{"eks.amazonaws.com/role-arn": "arn:aws:iam::1:role/r"},
		SELinuxOptions:            &corev1.SELinuxOptions{Level: "s0:c1,c2"},
		Env:                       []v1alpha1.EnvVar{{Name: "TEXT", Value: "$(HOME)"}, {Name: "EMPTY"}},
		LogLevel:                  "debug",
	}
}

// fullSpec sets nearly every field.
func fullSpec() v1alpha1.MountpointClusterSpec {
	return v1alpha1.MountpointClusterSpec{
		S3:             v1alpha1.S3Spec{CredentialsSecret: "keys", CABundle: &v1alpha1.CABundleReference{Name: "roots", Key: "roots.pem"}},
		StorageClasses: []v1alpha1.StorageClassSpec{{Name: "shared", Bucket: "shared", Default: true}, {Name: "own"}},
		Node:           v1alpha1.NodeSpec{PodSettings: fullSettings(), NodeSelector: map[string]string{"pool": "s3"}, KubeletDir: "/var/snap/k8s/common/kubelet/"},
		Controller:     v1alpha1.ControllerSpec{PodSettings: fullSettings(), NodeSelector: map[string]string{"pool": "infra"}, Replicas: new(int32(3)), SecretsInAnyNamespace: true},
		MountPods:      v1alpha1.MountPodsSpec{PodSettings: fullSettings(), HostNetwork: true},
		Certificates:   v1alpha1.CertificatesSpec{InitImage: "registry.test/init:3"},
		InlineVolumes:  true,
	}
}
