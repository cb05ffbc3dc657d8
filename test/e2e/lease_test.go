package e2e

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/test/framework"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// memoryOf returns the writable memory and the environment of a pod's processes.
func memoryOf(pod *corev1.Pod) []byte {
	GinkgoHelper()
	var all []byte
	for _, process := range f.Processes(pod) {
		maps, err := os.ReadFile(process.Path("maps"))
		Expect(err).NotTo(HaveOccurred())
		memory, err := os.Open(process.Path("mem"))
		Expect(err).NotTo(HaveOccurred())
		for line := range strings.Lines(string(maps)) {
			var from, to int64
			if _, err := fmt.Sscanf(line, "%x-%x rw", &from, &to); err == nil && to-from <= 64<<20 {
				region := make([]byte, to-from)
				n, _ := memory.ReadAt(region, from) // A region can go meanwhile.
				all = append(all, bytes.Trim(region[:n], "\x00")...)
			}
		}
		Expect(memory.Close()).To(Succeed())
	}
	return all
}

var _ = Describe("A volume with a role and scoped credentials", func() {
	It("has in its mount pod only keys for its prefix, which renew under a writer and outlast STS", func() {
		minio, own := testenv.StartMinIO(), newUserKeys()
		bucket, store := minio.NewBucket(), f.StartProxyTo(minio.Endpoint)
		minio.Put(bucket, "team/file", []byte("ours"))
		minio.Put(bucket, "team-2/file", []byte("theirs"))
		var lastSignature atomic.Value
		store.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.Method == http.MethodPut {
				lastSignature.Store(r.Header.Get("Authorization"))
			}
			next.ServeHTTP(w, r)
		})

		// The keys are MinIO's, but are said to end soon. MinIO does not know the Secret's own.
		var mu sync.Mutex
		var leases []aws.Credentials
		var down atomic.Bool
		sts := f.StartServer(testenv.RoleService(func(r testenv.RoleRequest) (aws.Credentials, error) {
			if down.Load() || r.Caller != own.ID || r.Role != readerRole {
				return aws.Credentials{}, errors.New("not now")
			}
			keys, err := minio.SessionKeys(r.Policy)
			keys.Expires = time.Now().Add(8 * time.Second)
			mu.Lock()
			defer mu.Unlock()
			leases = append(leases, keys)
			return keys, err
		}))
		granted := func() []aws.Credentials {
			mu.Lock()
			defer mu.Unlock()
			return slices.Clone(leases)
		}
		secret := f.KeySecret(f.Namespace, "keys", own.ID, own.Secret)
		f.Create(secret)
		volume := f.NewVolume(framework.WithBucket(bucket), framework.WithEndpoint(store.URL), framework.WithOptions("prefix team/"), framework.WithSecret(secret),
			framework.WithAttribute("roleArn", readerRole), framework.WithAttribute("stsEndpoint", sts.URL), framework.WithAttribute("scopeCredentials", "true"))
		writer := f.StartPod("writer", framework.NonRoot(), framework.Mount(volume), framework.Workload("write-loop"))
		f.WaitForProgress(writer)
		mountPod := f.MountPodOf(writer)
		engine := f.EngineProcess(mountPod)
		Expect(f.MountOf(writer).Status.Identity).To(HaveSuffix("/keys, assuming role " + readerRole + ", scoped to the volume"))

		By("waiting until the engine signs with later keys")
		before := len(granted())
		Eventually(func() bool {
			return slices.ContainsFunc(granted()[before:], func(keys aws.Credentials) bool {
				return strings.Contains(fmt.Sprint(lastSignature.Load()), keys.AccessKeyID)
			})
		}).Should(BeTrue())

		By("stopping STS")
		down.Store(true)
		f.WaitForEvent(writer, "answered AccessDenied: not now")
		Expect(f.WaitForProgress(writer).Errors).To(BeZero())
		Expect(f.EngineProcess(mountPod).PID).To(Equal(engine.PID))

		By("trying the keys that the mount pod holds")
		memory := memoryOf(mountPod)
		holds := func(text string) bool { return bytes.Contains(memory, []byte(text)) }
		Expect(holds(own.Secret) || holds(f.S3.SecretKey)).To(BeFalse(), "the mount pod holds wide keys")
		held := slices.DeleteFunc(granted(), func(keys aws.Credentials) bool { return !holds(keys.SecretAccessKey) })
		Expect(held).NotTo(BeEmpty())
		for _, keys := range held {
			f.RegisterSecret(keys.SecretAccessKey)
			Expect(minio.Reach(keys, bucket, "team/file", bucket, "team/copy")).To(HaveLen(5))
			Expect(minio.Reach(keys, bucket, "team-2/file", bucket, "team/copy")).To(BeEmpty())
		}
		f.Delete(writer)
	})

	It("is not mounted on a store without STS", framework.Long, func() {
		pod := f.CreatePod("user", framework.Mount(f.NewVolume(framework.WithAttribute("scopeCredentials", "true"))))
		f.WaitForEvent(pod, "On a store without STS, remove scopeCredentials")
		Expect(bytes.Contains(memoryOf(f.MountPodOf(pod)), []byte(f.S3.SecretKey))).To(BeFalse(), "the mount pod holds the driver's keys")
		Expect(f.Refresh(pod)).To(Succeed())
		Expect(pod.Status.Phase).To(Equal(corev1.PodPending))
	})
})
