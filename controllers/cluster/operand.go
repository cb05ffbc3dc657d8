package cluster

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const (
	// trustedCAConfigMap is filled by OpenShift with the CAs that the cluster trusts.
	trustedCAConfigMap = "mountpoint-trusted-ca"
	// stsTokenFile is where operators on OpenShift keep the token for their IAM role.
	stsTokenFile = "/var/run/secrets/openshift/serviceaccount/token"

	annotationRequiredSCC = "openshift.io/required-scc"
)

func objectMeta(component names.Component, namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: component.Labels()}
}

// literal keeps the kubelet from expanding $(NAME) in an argument or a variable's value.
func literal(text string) string { return strings.ReplaceAll(text, "$", "$$") }

// operand is what differs between the pods of the controller and those of the node plugin.
type operand struct {
	component    names.Component
	account      string
	settings     *v1alpha1.PodSettings
	nodeSelector map[string]string
	priority     string
	tolerations  []corev1.Toleration
	scc          string
	memory       string
}

// podTemplate returns what the two have in common. The role's subcommand is the component's name.
func podTemplate(config Config, spec *v1alpha1.MountpointClusterSpec, o operand) corev1.PodTemplateSpec {
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: merged(o.settings.Labels, o.component.Labels()), Annotations: merged(o.settings.Annotations)},
		Spec: corev1.PodSpec{
			ServiceAccountName:            o.account,
			PriorityClassName:             cmp.Or(o.settings.PriorityClassName, o.priority),
			ImagePullSecrets:              o.settings.ImagePullSecrets,
			NodeSelector:                  merged(map[string]string{corev1.LabelOSStable: "linux"}, o.nodeSelector),
			Tolerations:                   tolerations(spec, o.settings.Tolerations, o.tolerations),
			TerminationGracePeriodSeconds: new(int64(30)),
			EnableServiceLinks:            new(false),
			Containers:                    []corev1.Container{container(config, o)},
		},
	}
	if config.OpenShift {
		template.Annotations[annotationRequiredSCC] = o.scc
	}
	addCredentials(&template.Spec, config, &spec.S3)
	main := &template.Spec.Containers[0]
	main.Env = append(main.Env, config.Proxy...)
	for _, variable := range o.settings.Env {
		main.Env = slices.DeleteFunc(main.Env, func(other corev1.EnvVar) bool { return other.Name == variable.Name })
		main.Env = append(main.Env, corev1.EnvVar{Name: variable.Name, Value: variable.Value})
	}
	for i := range main.Env {
		main.Env[i].Value = literal(main.Env[i].Value)
	}
	return template
}

func container(config Config, o operand) corev1.Container {
	// No limits: an out-of-memory kill of either role stalls every new mount.
	resources := corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse(o.memory),
	}}
	if o.settings.Resources != nil {
		resources = *o.settings.Resources
	}
	return corev1.Container{
		Name:            string(o.component),
		Image:           cmp.Or(o.settings.Image, config.Image),
		ImagePullPolicy: cmp.Or(o.settings.ImagePullPolicy, corev1.PullIfNotPresent),
		Command:         []string{names.Binary, string(o.component)},
		Args:            []string{"--log-level=" + cmp.Or(o.settings.LogLevel, "info")},
		Resources:       resources,
		Ports:           []corev1.ContainerPort{port("health", names.HealthPort), port("metrics", names.MetricsPort)},
		// The kubelet asks for readiness as soon as this passes, so a new pod does not wait out a period.
		StartupProbe:  probe("/healthz", 1, 300),
		LivenessProbe: probe("/healthz", 10, 6),
		// A frozen process stops being Ready within 15 s.
		ReadinessProbe:           probe("/readyz", 2, 3),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

func port(name string, number int32) corev1.ContainerPort {
	return corev1.ContainerPort{Name: name, ContainerPort: number, Protocol: corev1.ProtocolTCP}
}

func probe(path string, period, failures int32) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("health")}},
		PeriodSeconds: period, FailureThreshold: failures, TimeoutSeconds: 4,
	}
}

// tolerations returns the chosen ones, or else the defaults, and those for the driver's own taints.
func tolerations(spec *v1alpha1.MountpointClusterSpec, chosen, defaults []corev1.Toleration) []corev1.Toleration {
	if len(chosen) == 0 {
		chosen = defaults
	}
	return append(slices.Clone(chosen),
		corev1.Toleration{Key: names.TaintNotReady, Operator: corev1.TolerationOpExists},
		corev1.Toleration{Key: names.StartupTaint(spec.DriverName), Operator: corev1.TolerationOpExists})
}

// addCredentials mounts the driver's keys and CAs. The volumes are optional, so that a missing one
// fails the mounts that need it, with a reason, and not the pod.
func addCredentials(pod *corev1.PodSpec, config Config, s3 *v1alpha1.S3Spec) {
	if name := s3.CredentialsSecret; name != "" {
		addVolume(pod, corev1.VolumeMount{Name: "credentials", MountPath: path.Join(names.SecretsDir, name), ReadOnly: true},
			corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name, Optional: new(true)}})
	}
	if bundle := s3.CABundle; bundle != nil {
		addConfigMapFile(pod, "ca", bundle.Name, bundle.Key, names.CAFile)
	}
	if config.OpenShift {
		addConfigMapFile(pod, "trusted-ca", trustedCAConfigMap, "ca-bundle.crt", names.TrustedCAFile)
	}
	if config.RoleARN != "" {
		addVolume(pod, corev1.VolumeMount{Name: "sts-token", MountPath: path.Dir(stsTokenFile), ReadOnly: true},
			corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{
				ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Audience: "openshift", Path: path.Base(stsTokenFile)},
			}}}})
		pod.Containers[0].Env = append(pod.Containers[0].Env,
			corev1.EnvVar{Name: "AWS_ROLE_ARN", Value: config.RoleARN},
			corev1.EnvVar{Name: "AWS_WEB_IDENTITY_TOKEN_FILE", Value: stsTokenFile})
	}
}

func addConfigMapFile(pod *corev1.PodSpec, volume, configMap, key, file string) {
	addVolume(pod, corev1.VolumeMount{Name: volume, MountPath: path.Dir(file), ReadOnly: true},
		corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
			LocalObjectReference: corev1.LocalObjectReference{Name: configMap},
			Items:                []corev1.KeyToPath{{Key: key, Path: path.Base(file)}},
			Optional:             new(true),
		}})
}

func addVolume(pod *corev1.PodSpec, mount corev1.VolumeMount, source corev1.VolumeSource) {
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: source})
	pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, mount)
}

func userName(namespace, account string) string {
	return fmt.Sprintf("system:serviceaccount:%s:%s", namespace, account)
}
