package checkstore_test

import (
	"context"
	"fmt"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

const classHead = "apiVersion: storage.k8s.io/v1\nkind: StorageClass\nmetadata: {name: mine}\nprovisioner: s3.csi.aws.com\n"

const teamClass = classHead + `parameters:
  existingBuckets: "true"
  csi.storage.k8s.io/node-publish-secret-name: keys
  csi.storage.k8s.io/node-publish-secret-namespace: ${pvc.namespace}
`

var _ = Describe("Given a file, check-store", func() {
	It("uses its Secret, corrects its options, and prints no key that was put in the class", func() {
		s := newSite(seaweed)
		s.env = nil
		got := s.run("-o=json", "-f", file(strings.ReplaceAll(fmt.Sprintf("\ufeff"+classHead+`reclaimPolicy: Retain
parameters:
  bucket: %[1]s
  defaultMountOptions: "false"
  password: hunter2
  owner: %[3]s
  csi.storage.k8s.io/secret-name: keys
  csi.storage.k8s.io/secret-namespace: mountpoint-system
mountOptions:
- endpoint-url http://%[2]s,force-path-style=false,uid=7
---
{apiVersion: v1, kind: Secret, metadata: {name: keys}, stringData: {key_id: %[3]s, access_key: "%[4]s\n"}}
`, s.bucket, domain, s.AccessKey, s.SecretKey), "\n", "\r\n")))
		Expect(got.with(failed)).To(ConsistOf("addressing"))
		Expect(got.check("keys")).To(says(ok, "the Secret mountpoint-system/keys"))
		Expect(got.Stdout).NotTo(ContainSubstring("hunter2"))
		Expect(got.StorageClass.MountOptions).To(Equal([]string{"endpoint-url=http://" + domain, "uid=7", "force-path-style"}))
		Expect(got.StorageClass.ReclaimPolicy).To(HaveValue(Equal(corev1.PersistentVolumeReclaimRetain)))
		Expect(class.Parse(got.StorageClass)).To(HaveField("Bucket", s.bucket))
	})

	It("tries a bucket that a claim could name with the team's keys, and not the driver's", func() {
		s := newSite(minio)
		got := s.check("-n", "shop", "-f", file(fmt.Sprintf(teamClass+`---
{kind: MountpointCluster, spec: {s3: {endpoint: %[1]q, forcePathStyle: true, credentialsSecret: driver}}}
---
{kind: Secret, metadata: {name: driver, namespace: mountpoint-system}, stringData: {key_id: %[2]s, access_key: wrong-secret}}
---
{kind: Secret, metadata: {name: keys, namespace: shop}, stringData: {key_id: %[2]s, access_key: %[3]q}}
`, s.proxy.URL, s.AccessKey, s.SecretKey)))
		Expect(got).To(And(HaveField("Code", 0), HaveField("Notes", ContainElement(ContainSubstring("name a bucket that exists")))))
		Expect(got.check("keys")).To(says(ok, "the Secret shop/keys"))
	})

	It("fails a class that turns the store guard off for a store that empties a rename's target", func() {
		s := newSite(minio)
		got := s.check("-f", file(classHead+`parameters: {storeGuard: "false"}`))
		Expect(got).To(And(HaveField("Code", 1), HaveField("Notes", ContainElement(ContainSubstring("Making and deleting buckets was not tried")))))
		Expect(got.with(failed)).To(ConsistOf("rename"))
		Expect(got.check("rename")).To(says(failed, "would lose data"))
	})
})

var _ = DescribeTable("check-store sends nothing, exits 2 and says why, for", func(message, manifests string, args ...string) {
	s := newSite(minio)
	if manifests != "" {
		args = append(args, "-f", file(manifests))
	}
	got := s.run(append([]string{"--endpoint", s.proxy.URL}, args...)...)
	Expect(got).To(And(HaveField("Code", 2), HaveField("Stdout", ""), HaveField("Stderr", ContainSubstring(message))))
	Expect(s.proxy.Requests()).To(BeZero())
},
	Entry("no bucket", "nothing to check", ""),
	Entry("a path as the bucket", "--bucket holds a path", "", "--bucket=data/set"),
	Entry("a prefix that leads out", `".." part`, "", "--bucket=data", "--prefix=a/../.."),
	Entry("an option inside the region", "--region takes one word", "", "--bucket=data", "--region=a,read-only"),
	Entry("keys in the endpoint", "must not hold a user name", "", "--bucket=data", "--endpoint=http://testenv-key:testenv-secret@"+domain),
	Entry("a class that makes buckets", "name one that exists with --bucket", classHead),
	Entry("a class whose claims name their buckets", "lets each claim name a bucket", teamClass),
	Entry("another bucket than the class's", "leave out --bucket", classHead+"parameters: {bucket: data}", "--bucket=other"),
	Entry("a misspelt field", `unknown field "mountOption"`, classHead+"mountOption: [region=a]"),
	Entry("a class that the driver refuses", `"mine" cannot be used`, classHead+"parameters: {bucket: data, engine: none}"),
	Entry("two classes", "the classes mine, yours; name one", classHead+"---\nkind: MountpointCluster\nspec: {storageClasses: [{name: yours}]}"),
	Entry("no class", "has no object with", "kind: Pod"),
	Entry("another kind", "name one class", "", "pvc/data"),
)

var _ = It("check-store asks for keys if it has none", func() {
	s := newSite(minio)
	s.env = nil
	Expect(s.check()).To(And(HaveField("Code", 2), HaveField("Stderr", ContainSubstring("set AWS_ACCESS_KEY_ID"))))
})

var _ = It("Given a cluster's class, check-store signs in as the driver would, and as nobody else", func(ctx context.Context) {
	s, api := newSite(minio, testenv.WithTLS()), testenv.StartAPIServer()
	admin, err := api.AddUser(envtest.User{Name: "admin", Groups: []string{"system:masters"}}, nil)
	Expect(err).NotTo(HaveOccurred())
	kubeconfig, err := admin.KubeConfig()
	Expect(err).NotTo(HaveOccurred())
	s.env = append(s.env, "KUBECONFIG="+file(string(kubeconfig)))

	in := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: names.DefaultNamespace, Name: name}
	}
	newClass := func(name, secretParameter, secret string, options ...string) *storagev1.StorageClass {
		return &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: names.DefaultDriver, MountOptions: options,
			Parameters: map[string]string{"bucket": s.bucket, secretParameter: secret, secretParameter + "space": names.DefaultNamespace}}
	}
	for _, object := range []client.Object{
		&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: names.DefaultNamespace}},
		&corev1.ConfigMap{ObjectMeta: in("ca"), Data: map[string]string{"ca.crt": string(s.proxy.CA)}},
		&corev1.Secret{ObjectMeta: in("driver"), StringData: map[string]string{"key_id": s.AccessKey, "access_key": s.SecretKey}},
		&corev1.Secret{ObjectMeta: in("tenant-shop"), StringData: map[string]string{"key_id": s.AccessKey, "access_key": "wrong-secret"}},
		&v1alpha1.MountpointCluster{ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.ClusterName}, Spec: v1alpha1.MountpointClusterSpec{S3: v1alpha1.S3Spec{
			Endpoint: s.proxy.URL, ForcePathStyle: true, CredentialsSecret: "driver", CABundle: &v1alpha1.CABundleReference{Name: "ca"},
		}}},
		newClass("tenants", class.ParameterNodePublishSecretName, "tenant-${pvc.namespace}"),
		newClass("lost", class.ParameterProvisionerSecretName, "lost"),
		newClass("elsewhere", class.ParameterNodePublishSecretName, "tenant-shop", "endpoint-url=https://"+domain),
	} {
		Expect(api.Client.Create(ctx, object)).To(Succeed())
	}

	for message, args := range map[string][]string{
		"mountpoint-system/lost does not exist": {"sc", "lost"},
		"the driver's keys are not sent there":  {"elsewhere"},
		"leave out --endpoint":                  {"tenants", "--endpoint=https://" + domain},
		`has no StorageClass "absent"`:          {"storageclass/absent"},
	} {
		Expect(s.run(args...)).To(And(HaveField("Code", 2), HaveField("Stderr", ContainSubstring(message))))
	}
	Expect(s.proxy.Requests()).To(BeZero())

	got := s.run("-o=json", "storageclass/tenants")
	Expect(got.Code).To(BeZero())
	Expect(got.check("keys")).To(says(ok, "the Secret mountpoint-system/driver"))
	Expect(got.check("mount keys")).To(says("skipped", "-n"))
	got.StorageClass.Name = "pasted"
	Expect(api.Client.Create(ctx, got.StorageClass)).To(Succeed())

	got = s.run("-o=json", "storageclass/tenants", "-n", "shop")
	Expect(got.with(failed)).To(ConsistOf("mount keys"))
	Expect(got.check("mount keys")).To(says(failed, "correct the keys of the Secret mountpoint-system/tenant-shop"))
})
