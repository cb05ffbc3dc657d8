package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const chownTitle = "An init container with `touch` and `chown -R`"

type programResult struct{ Title, Result string }

// startWithPrograms starts a non-root pod that has this machine's programs, and Python's packages from `make compare-engines`.
func startWithPrograms(name string, options ...framework.PodOption) *corev1.Pod {
	GinkgoHelper()
	Expect(os.Getenv("VENV")).NotTo(BeEmpty(), "run `make compare-engines`")
	for from, to := range map[string]string{
		"/usr": "/usr", "/lib": "/lib", "/lib64": "/lib64", "/etc/alternatives": "/etc/alternatives",
		os.Getenv("VENV"): "/venv", testenv.RepoPath("test", "e2e", "testdata"): "/programs",
	} {
		if resolved, err := filepath.EvalSymlinks(from); err == nil {
			options = append(options, framework.MountSource(corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: resolved}}, corev1.VolumeMount{MountPath: to, ReadOnly: true}))
		}
	}
	return f.StartPod(name, append(options, framework.Shell("sleep 100000"), framework.NonRoot())...)
}

func programs(pod *corev1.Pod, command, dir string) (results []programResult) {
	GinkgoHelper()
	out := f.Sh(pod, "HOME=/tmp HF_HUB_DISABLE_TELEMETRY=1 /venv/bin/python /programs/programs.py "+command+" "+dir)
	Expect(json.Unmarshal([]byte(out), &results)).To(Succeed())
	return results
}

// loseMountPod destroys a pod's mount pod with its disk. An engine that queues writes first gets the time to send them.
func loseMountPod(ctx SpecContext, pod *corev1.Pod, engine v1alpha1.Engine) {
	GinkgoHelper()
	if volume.Traits(engine).QueuesWrites {
		f.Delete(pod)
		Eventually(f.MountPods).Should(BeEmpty())
		return
	}
	mountPod := f.MountPodOf(pod)
	f.Process(mountPod, "mountpoint-operator").Signal(syscall.SIGKILL)
	Expect(f.Client.Delete(ctx, mountPod, client.GracePeriodSeconds(0))).To(Succeed())
	f.Delete(pod)
}

func verdict(failure string, same bool) string {
	switch {
	case failure != "":
		return "Fails"
	case !same:
		return "Differs"
	}
	return "Works"
}

// chownVerdict has root prepare a volume for a user who could not write to it otherwise.
func chownVerdict(ctx SpecContext, engine v1alpha1.Engine, options []framework.VolumeOption) string {
	GinkgoHelper()
	v := f.NewVolume(append([]framework.VolumeOption{framework.WithOnlyOptions("allow-delete", "allow-overwrite", "allow-other", "prefix=app")}, options...)...)
	pod := f.StartPod("chown-"+v.PV.Name, framework.OnNode(f.Node1), framework.Mount(v), framework.NonRoot(), func(pod *corev1.Pod) {
		prepare := pod.Spec.Containers[0].DeepCopy()
		prepare.Name, prepare.SecurityContext = "prepare", &corev1.SecurityContext{RunAsUser: new(int64(0)), RunAsNonRoot: new(false)}
		prepare.Command = []string{"sh", "-c", "mkdir /data/dir && touch /data/dir/.keep && chown -R 1000:1000 /data || echo refused"}
		prepare.Args = nil
		pod.Spec.InitContainers = []corev1.Container{*prepare}
	})
	failure := f.Logs(pod)
	if _, err := f.TrySh(pod, "echo -n text > /data/dir/file"); err != nil {
		failure = err.Error()
	}
	loseMountPod(ctx, pod, engine)
	reader := f.StartPod("check-"+v.PV.Name, framework.OnNode(f.Node2), framework.Mount(v), framework.NonRoot())
	defer f.Delete(reader)
	owners, _ := f.TrySh(reader, "cd /data && stat -c %u . dir dir/.keep && cat dir/file")
	return verdict(failure, owners == "1000\n1000\n1000\ntext")
}

var _ = It("Ordinary programs do what the table in docs/engines.md says", Label("programs"), NodeTimeout(time.Hour), func(ctx SpecContext) {
	Expect(framework.Engines()).To(ContainElement(v1alpha1.EngineMountpoint), "put mount-s3 on PATH, or name it in MOUNT_S3")
	minio := testenv.StartEncryptingS3()
	proxy := f.StartProxyTo(minio.Endpoint)
	secret := f.KeySecret(f.Namespace, "minio", minio.AccessKey, minio.SecretKey)
	f.Create(secret)

	disk := startWithPrograms("disk", framework.MountSource(corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}, corev1.VolumeMount{MountPath: "/data"}))
	Expect(programs(disk, "run", "/data")).To(HaveEach(HaveField("Result", BeEmpty())))
	want := programs(disk, "read", "/data")
	rows := make([]string, len(want)+1)
	for i, program := range append(want, programResult{Title: chownTitle}) {
		rows[i] = "| " + program.Title + " |"
	}

	for column, setting := range []struct {
		engine       v1alpha1.Engine
		renameByCopy bool
	}{{v1alpha1.EngineS3FS, false}, {v1alpha1.EngineMountpoint, false}, {v1alpha1.EngineMountpoint, true}, {v1alpha1.EngineRclone, false}} {
		By(fmt.Sprintf("running them with %+v", setting))
		options := func() []framework.VolumeOption {
			return []framework.VolumeOption{
				framework.WithBucket(minio.NewBucket()), framework.WithEndpoint(proxy.URL), framework.WithSecret(secret),
				framework.WithAttribute("engine", string(setting.engine)), framework.WithAttribute("renameByCopy", fmt.Sprint(setting.renameByCopy)),
			}
		}
		v := f.NewVolume(options()...)
		writer := startWithPrograms(fmt.Sprint("writer-", column), framework.OnNode(f.Node1), framework.Mount(v))
		failures := programs(writer, "run", "/data")
		GinkgoWriter.Println(f.EventText(writer))
		loseMountPod(ctx, writer, setting.engine)
		reader := startWithPrograms(fmt.Sprint("reader-", column), framework.OnNode(f.Node2), framework.Mount(v))
		for i, got := range programs(reader, "read", "/data") {
			result := verdict(failures[i].Result, got == want[i])
			// Under Mountpoint these depend on the timing of their threads, as docs/engines.md explains.
			if setting.engine == v1alpha1.EngineMountpoint && strings.HasPrefix(got.Title, "Partitioned Parquet") && result != "Differs" {
				result = "Can fail"
			}
			rows[i] += " " + result + " |"
			if got != want[i] || failures[i].Result != "" {
				GinkgoWriter.Printf("%s: %s\ngot:\n%s\nwant:\n%s\n", got.Title, failures[i].Result, got.Result, want[i].Result)
			}
		}
		f.Delete(reader)
		rows[len(want)] += " " + chownVerdict(ctx, setting.engine, options()) + " |"
	}
	table := strings.Join(rows, "\n") + "\n"
	AddReportEntry("The table", table)
	page, err := os.ReadFile(testenv.RepoPath("docs", "engines.md"))
	Expect(err).NotTo(HaveOccurred())
	Expect(strings.Contains(string(page), table)).To(BeTrue(), "docs/engines.md lacks the rows\n%s", table)
})
