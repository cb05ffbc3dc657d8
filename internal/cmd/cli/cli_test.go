package cli

import (
	"compress/gzip"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cli/explain"
	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/command"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/version"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/test/sim"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

type result struct {
	Code          int
	Stdout, Error string
}

func run(args ...string) result {
	var stdout strings.Builder
	root := &cobra.Command{Use: "test", SilenceErrors: true, SilenceUsage: true}
	root.AddCommand(StatusCommand(), ExplainCommand(), LogsCommand(), GatherCommand(), VersionCommand())
	root.SetArgs(args)
	root.SetOut(&stdout)
	root.SetErr(GinkgoWriter)
	err := root.ExecuteContext(context.Background())
	if err == nil {
		return result{Stdout: stdout.String()}
	}
	exit := &command.ExitError{Code: command.ExitUsage}
	errors.As(err, &exit)
	return result{Code: exit.Code, Stdout: stdout.String(), Error: err.Error()}
}

// hidden is what users have put where it does not belong.
const hidden = "hunter2-hunter2"

func userObjects() []client.Object {
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	in := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: "default", Name: name, Annotations: map[string]string{corev1.LastAppliedConfigAnnotation: hidden}}
	}
	env := []corev1.EnvVar{{Name: "ANYTHING", Value: hidden}}
	claim := func(name string) corev1.Volume {
		return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}}}
	}
	web := &corev1.Pod{ObjectMeta: in("web"), Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: "main", Image: "app", Env: env, Args: []string{hidden}}}, Volumes: []corev1.Volume{claim("data"), claim("logs")}}}
	web.Annotations["note"] = hidden
	plugin := &corev1.Pod{ObjectMeta: in("plugin"), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "node", Image: "driver", Env: env}}}}
	plugin.Labels = names.ComponentNode.Labels()
	return []client.Object{web, plugin,
		&corev1.Secret{ObjectMeta: in("keys"), StringData: map[string]string{"access_key": hidden}},
		&corev1.PersistentVolumeClaim{ObjectMeta: in("data"), Spec: corev1.PersistentVolumeClaimSpec{
			VolumeName: "pv", AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}}},
		&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: "pv"}, Spec: corev1.PersistentVolumeSpec{
			AccessModes: modes, Capacity: size, MountOptions: []string{"region eu-west-1", "secret-access-key " + hidden, "endpoint-url=https://me:" + hidden + "@s3.example.com"},
			PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
				Driver: names.DefaultDriver, VolumeHandle: "pv", VolumeAttributes: map[string]string{"bucketName": "photos", "secretKey": "two " + hidden}}}}},
	}
}

var _ = Describe("The commands", Ordered, ContinueOnFailure, func() {
	var api *testenv.APIServer
	BeforeAll(func(ctx context.Context) {
		api = testenv.StartAPIServer()
		admin, err := api.AddUser(envtest.User{Name: "admin", Groups: []string{"system:masters"}}, nil)
		Expect(err).NotTo(HaveOccurred())
		kubeconfig, err := admin.KubeConfig()
		Expect(err).NotTo(HaveOccurred())
		path := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
		Expect(os.WriteFile(path, kubeconfig, 0o600)).To(Succeed())
		GinkgoT().Setenv("KUBECONFIG", path)
		for _, object := range userObjects() {
			Expect(api.Client.Create(ctx, object)).To(Succeed())
		}
	})

	DescribeTable("exit 1 with the finding on stdout, for", func(args ...string) {
		got := run(append(args, "-o", "yaml")...)
		Expect(got.Code).To(Equal(1))
		var report explain.Diagnosis
		Expect(yaml.UnmarshalStrict([]byte(got.Stdout), &report)).To(Succeed())
		Expect(report.Volumes[0]).To(And(HaveField("Pod", "web"), HaveField("Reason", "NoMountpointCluster")))
	},
		Entry("pod/NAME", "explain", "pod/web"),
		Entry("a bare name", "explain", "web"),
		Entry("a kind and a name", "explain", "po", "web"),
		Entry("a claim", "explain", "persistentvolumeclaim/data"),
	)

	DescribeTable("exit 2 and say why, for", func(message string, args ...string) {
		Expect(run(args...)).To(And(HaveField("Code", 2), HaveField("Stdout", ""), HaveField("Error", ContainSubstring(message))))
	},
		Entry("a pod in another namespace", "does not exist in namespace other; check the name, or give the namespace with -n", "explain", "pod/web", "-n", "other"),
		Entry("another kind", `"deploy" is neither pod nor pvc`, "explain", "deploy/web"),
		Entry("no object", "name one object", "explain"),
		Entry("an unknown format", "use text, json or yaml", "status", "-o", "wide"),
		Entry("a missing kubeconfig", "no such file", "status", "--kubeconfig", "/no/such/kubeconfig"),
		Entry("an unknown context", `"elsewhere" does not exist`, "status", "--context", "elsewhere"),
		Entry("a user without rights", `"explain pod/NAME" works with a namespace's`, "status", "--as", "nobody"),
		Entry("the log of a claim", "name one pod", "logs", "pvc/data"),
		Entry("the log of a pod without a volume", "pod/plugin has no S3 volume", "logs", "plugin"),
		Entry("the log of a pod with two", "are data, logs; choose one with --volume", "logs", "web"),
		Entry("the log of a volume without a mount pod", `"explain pod/web" says why`, "logs", "web", "--volume", "data"),
	)

	DescribeTable("complete", func(offers string, args ...string) {
		Expect(run(append([]string{cobra.ShellCompRequestCmd}, args...)...).Stdout).To(Equal(offers + ":4\n"))
	},
		Entry("pods and claims", "pod/plugin\npod/web\npvc/data\n", "explain", "p"),
		Entry("pods alone for logs", "pod/plugin\npod/web\n", "logs", ""),
		Entry("the name after a kind", "data\n", "explain", "pvc", ""),
		Entry("in the namespace that is given", "", "explain", "-n", "kube-system", ""),
		Entry("namespaces", "kube-system\n", "status", "-n", "kube-s"),
	)

	It("print the version", func() {
		Expect(run("version").Stdout).To(HavePrefix("mountpoint-operator " + version.Version + " ("))
		Expect(run("version", "-o", "json").Stdout).To(ContainSubstring(`"version": "` + version.Version + `"`))
	})

	It("gather no secret, wherever it was put, and overwrite no file", func(ctx context.Context) {
		cluster := &v1alpha1.MountpointCluster{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterName}}
		cluster.Spec.Node.Env = []v1alpha1.EnvVar{{Name: "ANYTHING", Value: hidden}, {Name: "AWS_REGION", Value: "eu-north-1"}}
		cluster.Spec.StorageClasses = []v1alpha1.StorageClassSpec{{Name: "s3", Parameters: map[string]string{"password": hidden}}}
		Expect(api.Client.Create(ctx, cluster)).To(Succeed())
		web := &corev1.Pod{}
		Expect(api.Client.Get(ctx, client.ObjectKey{Namespace: "default", Name: "web"}, web)).To(Succeed())
		for part, message := range map[string]string{"": "about the volume", "spec.containers{main}": "hook failed: login " + hidden} {
			Expect(api.Client.Create(ctx, &corev1.Event{ObjectMeta: metav1.ObjectMeta{Namespace: "default", GenerateName: "web"}, Message: message,
				InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: "default", Name: "web", UID: web.UID, FieldPath: part}})).To(Succeed())
		}
		path := filepath.Join(GinkgoT().TempDir(), "support.tar.gz")
		Expect(run("gather", "-f", path)).To(And(HaveField("Code", 0), HaveField("Stdout", HaveSuffix(" files to "+path+"\n"))))
		Expect(run("gather", "-f", path)).To(And(HaveField("Code", 2), HaveField("Error", ContainSubstring("exists; remove it"))))

		file, err := os.Open(path)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(file.Close)
		plain, err := gzip.NewReader(file)
		Expect(err).NotTo(HaveOccurred())
		archive, err := io.ReadAll(plain)
		Expect(err).NotTo(HaveOccurred())
		Expect(string(archive)).NotTo(ContainSubstring(hidden))
		for _, kept := range []string{"pod/default/web.yaml", "pod/default/plugin.yaml", "persistentvolumeclaim/default/data.yaml",
			"bucketName: photos", "region eu-west-1", "@s3.example.com", "eu-north-1", "no operator pod is ready", "about the volume"} {
			Expect(string(archive)).To(ContainSubstring(kept))
		}
	})

	It("show a loss after its pod has gone, and its files only to those who may read S3Mounts", func(ctx context.Context) {
		cluster := &v1alpha1.MountpointCluster{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterName}}
		Expect(client.IgnoreAlreadyExists(api.Client.Create(ctx, cluster))).To(Succeed())
		k8s := sim.Cluster{Client: api.Client}
		k8s.EditStatus(cluster, func() {
			meta.SetStatusCondition(&cluster.Status.Conditions, metav1.Condition{Type: "CSIDriverReady", Status: metav1.ConditionTrue, Reason: "Ready"})
		})
		pv, claim := sim.Volume("default", "left")
		k8s.Add(claim)
		k8s.Bind(pv, claim)
		mount := &v1alpha1.S3Mount{ObjectMeta: metav1.ObjectMeta{Name: "s3m-left"}, Spec: v1alpha1.S3MountSpec{NodeName: "gone", Image: "driver", Source: volume.SourceOfPV(pv, &cluster.Spec)}}
		tenant := metav1.ObjectMeta{Namespace: "default", Name: "tenant"}
		k8s.Add(mount,
			&corev1.Event{ObjectMeta: tenant, Reason: names.ReasonUploadsLost, Message: "reworded", InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: "default", Name: "job"}},
			&rbacv1.Role{ObjectMeta: tenant, Rules: []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"pods", "persistentvolumeclaims", "events"}, Verbs: []string{"get", "list"}}}},
			&rbacv1.RoleBinding{ObjectMeta: tenant, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: "tenant"}, Subjects: []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: "tenant"}}})
		event := &corev1.Event{ObjectMeta: tenant}
		k8s.Edit(event, func() { event.Annotations = problem.New(names.ReasonUploadsLost, "the disk went").Annotations(pv.Name) })
		k8s.EditStatus(mount, func() {
			mount.Status.Losses = []v1alpha1.Loss{{Time: metav1.Now(), Message: "the disk went", Files: []string{"payroll.csv"}}}
		})

		shows := func(text OmegaMatcher) OmegaMatcher {
			return And(HaveField("Code", 1), HaveField("Stdout", And(ContainSubstring("the disk went"), text)))
		}
		Expect(run("explain", "pvc/left")).To(shows(ContainSubstring("payroll.csv")))
		Expect(run("status", "-n", "default")).To(shows(MatchRegexp(`s3mount/s3m-left: for claim default/left: .*payroll.csv.*losses-seen=`)))
		Eventually(func() result { return run("explain", "pvc/left", "--as", "tenant") }).WithTimeout(time.Minute).
			Should(shows(And(ContainSubstring("pod job was told"), Not(ContainSubstring("payroll.csv")))))
	})

	It("leave no archive behind when they cannot read the cluster", func() {
		path := filepath.Join(GinkgoT().TempDir(), "support.tar.gz")
		Expect(run("gather", "-f", path, "--as", "nobody")).To(HaveField("Code", 2))
		Expect(path).NotTo(BeAnExistingFile())
	})
})
