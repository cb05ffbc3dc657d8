package gather

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// The driver keeps secrets out of objects and logs. What follows is for those that people put
// where they do not belong: in a variable, a volume attribute, a mount option or a proxy's URL.

const redacted = "REDACTED"

// secretName matches the names under which people write keys, but not those that refer to a
// Secret, such as credentialsSecret, secretName or provisioner-secret-namespace.
const secretName = `(?:(?:\b|_|secret|aws|s3)access[-_]?key(?:[-_]?id)?|(?:secret|customer|private)[-_]?key|client[-_]?secret|api[-_]?key|\bkey_id|(?:\b|_|session|identity|access|bearer|auth)token|passw(?:or)?d|signature|amz-credential)`

type rule struct {
	pattern     *regexp.Regexp
	replacement string
}

var rules = sync.OnceValue(func() []rule {
	return []rule{
		{regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\z)`), redacted},
		{regexp.MustCompile(`(://)[^\s/"']*:[^\s"']*@`), "${1}" + redacted + "@"},
		{regexp.MustCompile(`(://)[^\s/"']+@`), "${1}" + redacted + "@"},
		{regexp.MustCompile(`\beyJ[\w-]+\.[\w-]+\.[\w-]*`), redacted},
		{regexp.MustCompile(`\b(?:AKIA|ASIA)[A-Z0-9]{16}\b`), redacted},
		{regexp.MustCompile(`(\bCredential=|\bBearer |(?i:authorization)\W{1,6}Basic )[^\s"',\\]+`), "${1}" + redacted},
		{regexp.MustCompile(`(?i)(` + secretName + `(?:\\?["']?[ \t]*[=:][ \t]*\\?["']?|>))[^\s"',&<\\]+`), "${1}" + redacted},
	}
})

var secretKey = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)(?:` + secretName + `|secret)$`) })

var secretOption = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)((?:` + secretName + `|secret)[ =]+).*`) })

// userInfo matches a password in a value that may be an address. Unlike in running text, it needs no
// scheme before it and can hold any character.
var userInfo = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(\w+://).*@|[^\s=:]*:.*@`) })

// redactText removes what looks like a key, a token or a password.
func redactText(text []byte) []byte {
	for _, rule := range rules() {
		text = rule.pattern.ReplaceAll(text, []byte(rule.replacement))
	}
	return text
}

// redactObject clears the fields in which a secret can have any shape.
func redactObject(object client.Object) {
	redactMeta(object)
	switch o := object.(type) {
	case *v1alpha1.MountpointCluster:
		redactCluster(&o.Spec)
	case *v1alpha1.S3Mount:
		RedactVolume(o.Spec.Source.Attributes, o.Spec.Source.MountOptions)
	case *storagev1.StorageClass:
		RedactVolume(o.Parameters, o.MountOptions)
	case *corev1.PersistentVolume:
		if o.Spec.CSI != nil {
			RedactVolume(o.Spec.CSI.VolumeAttributes, o.Spec.MountOptions)
		}
	case *corev1.Pod:
		redactPod(&o.Spec)
	case *appsv1.Deployment:
		redactMeta(&o.Spec.Template)
		redactPod(&o.Spec.Template.Spec)
	case *appsv1.DaemonSet:
		redactMeta(&o.Spec.Template)
		redactPod(&o.Spec.Template.Spec)
	case *corev1.Node:
		o.Annotations, o.Status.Images = nil, nil
	}
}

func redactMeta(object metav1.Object) {
	object.SetManagedFields(nil)
	delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	redactAnnotations(object.GetAnnotations())
}

// redactAnnotations also removes the copies of an object that deployment tools keep, as JSON or compressed.
func redactAnnotations(annotations map[string]string) {
	const longest = 200
	redactMap(annotations)
	for key, value := range annotations {
		if !strings.HasPrefix(key, names.Prefix) && (len(value) > longest || strings.ContainsAny(value, "{\n")) {
			annotations[key] = redacted
		}
	}
}

func redactCluster(spec *v1alpha1.MountpointClusterSpec) {
	for _, settings := range []*v1alpha1.PodSettings{&spec.Node.PodSettings, &spec.Controller.PodSettings, &spec.MountPods.PodSettings} {
		redactAnnotations(settings.Annotations)
		redactAnnotations(settings.ServiceAccountAnnotations)
		for i, env := range settings.Env {
			settings.Env[i].Value = envValue(env.Name, env.Value)
		}
	}
	for _, class := range spec.StorageClasses {
		RedactVolume(class.Parameters, class.MountOptions)
	}
}

func redactPod(spec *corev1.PodSpec) {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for i, env := range container.Env {
			container.Env[i].Value = envValue(env.Name, env.Value)
		}
	}
	spec.EphemeralContainers = nil
	for _, volume := range spec.Volumes {
		if volume.CSI != nil {
			redactMap(volume.CSI.VolumeAttributes)
		}
	}
}

// envValue keeps only the values that are known to be harmless.
func envValue(name, value string) string {
	switch name {
	case "AWS_REGION", "AWS_DEFAULT_REGION", "AWS_ROLE_ARN", "AWS_EC2_METADATA_DISABLED", "ROLEARN",
		"GOMAXPROCS", "GOMEMLIMIT", "NO_PROXY", "no_proxy":
		return value
	}
	if value == "" {
		return ""
	}
	return redacted
}

// RedactVolume removes the keys and passwords that a volume or a class has among its attributes and options.
func RedactVolume(attributes map[string]string, options []string) {
	redactMap(attributes)
	for i, option := range options {
		options[i] = redactValue(option)
	}
}

func redactMap(values map[string]string) {
	for key, value := range values {
		if secretKey().MatchString(key) {
			values[key] = redacted
		} else {
			values[key] = redactValue(value)
		}
	}
}

// redactValue is for a mount option, and for an attribute, which can hold options or a proxy's address.
func redactValue(value string) string {
	value = secretOption().ReplaceAllString(value, "${1}"+redacted)
	return userInfo().ReplaceAllString(value, "${1}"+redacted+"@")
}

// workloadOutline keeps of a user's pod only what decides how its volumes are mounted.
func workloadOutline(pod *corev1.Pod, driverName string) *corev1.Pod {
	outline := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID,
			CreationTimestamp: pod.CreationTimestamp, DeletionTimestamp: pod.DeletionTimestamp,
		},
		Spec: corev1.PodSpec{
			NodeName: pod.Spec.NodeName, ServiceAccountName: pod.Spec.ServiceAccountName, SecurityContext: pod.Spec.SecurityContext,
			HostUsers: pod.Spec.HostUsers, SchedulingGates: pod.Spec.SchedulingGates,
		},
		Status: corev1.PodStatus{Phase: pod.Status.Phase, Reason: pod.Status.Reason, Conditions: pod.Status.Conditions},
	}
	for _, volume := range pod.Spec.Volumes {
		if volume.CSI != nil && volume.CSI.Driver != driverName {
			volume.CSI = &corev1.CSIVolumeSource{Driver: volume.CSI.Driver}
		}
		outline.Spec.Volumes = append(outline.Spec.Volumes, corev1.Volume{Name: volume.Name,
			VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: volume.PersistentVolumeClaim, CSI: volume.CSI}})
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		outline.Spec.Containers = append(outline.Spec.Containers,
			corev1.Container{Name: container.Name, VolumeMounts: container.VolumeMounts, SecurityContext: container.SecurityContext})
	}
	return outline
}
