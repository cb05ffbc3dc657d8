package provisioner

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/types"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/transport"
	storagehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

type params = map[string]string

// restart returns a controller that remembers nothing and has no cache.
func restart(wrappers ...transport.WrapperFunc) *provisioner {
	GinkgoHelper()
	config := rest.CopyConfig(asController)
	config.Wrap(transport.Wrappers(wrappers...))
	direct, err := client.New(config, client.Options{Scheme: api.Scheme, Mapper: admin.RESTMapper()})
	Expect(err).NotTo(HaveOccurred())
	fresh := newProvisioner(Options{Namespace: system}, indexed{direct}, direct, events)
	fresh.pace = testPace
	return fresh
}

// indexed answers for the cache's indexes, which the API server does not have.
type indexed struct{ client.Client }

func (c indexed) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	selector := (&client.ListOptions{}).ApplyOptions(options).FieldSelector
	if selector == nil {
		return c.Client.List(ctx, list, options...)
	}
	if err := c.Client.List(ctx, list); err != nil {
		return err
	}
	items, err := meta.ExtractList(list)
	if err != nil {
		return err
	}
	wanted := selector.Requirements()[0]
	keys := map[string]client.IndexerFunc{indexPlace: placeKeys, indexVolume: volumeKeys}[wanted.Field]
	return meta.SetList(list, slices.DeleteFunc(items, func(item runtime.Object) bool {
		return !slices.Contains(keys(item.(client.Object)), wanted.Value)
	}))
}

// inAnotherCluster returns a controller whose kube-system has another UID.
func inAnotherCluster() *provisioner {
	other := restart()
	other.clusterUID.Store(new("other-cluster"))
	return other
}

// eventLog keeps events in order, which the API server does not.
type eventLog struct {
	record.EventRecorder
	mu    sync.Mutex
	lines map[string][]string
}

func (l *eventLog) AnnotatedEventf(object runtime.Object, annotations map[string]string, eventType, reason, format string, args ...any) {
	defer GinkgoRecover()
	message := fmt.Sprintf(format, args...)
	carried, _ := problem.FromAnnotations(annotations)
	Expect(carried.Error()).To(Equal(strings.ToValidUTF8(message, "\uFFFD")))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lines == nil {
		l.lines = map[string][]string{}
	}
	if about, ok := object.(client.Object); ok {
		l.lines[string(about.GetUID())] = append(l.lines[string(about.GetUID())], eventType+" "+reason+" "+message)
	}
}

func (l *eventLog) on(object client.Object) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lines[string(object.GetUID())]
}

func warning(reason, text string) types.GomegaMatcher {
	return ContainElement(And(HavePrefix("Warning "+reason+" "), ContainSubstring(text)))
}

func create[T client.Object](object T) T {
	GinkgoHelper()
	Expect(admin.Create(context.Background(), object)).To(Succeed())
	return object
}

func remove(object client.Object) {
	GinkgoHelper()
	Expect(admin.Delete(context.Background(), object)).To(Succeed())
}

func edit(object client.Object, change func()) {
	GinkgoHelper()
	patch := mergeFrom(object)
	change()
	Expect(client.IgnoreNotFound(admin.Patch(context.Background(), object, patch))).To(Succeed())
}

func editStatus(object client.Object, change func()) {
	GinkgoHelper()
	patch := mergeFrom(object)
	change()
	Expect(admin.Status().Patch(context.Background(), object, patch)).To(Succeed())
}

func mergeFrom(object client.Object) client.Patch {
	before, _ := object.DeepCopyObject().(client.Object)
	return client.MergeFrom(before)
}

func keysSecret(namespace, name, id, key string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, StringData: params{"key_id": id, "access_key": key}}
}

func unique(stem string) string { return stem + "-" + rand.String(8) }

func newClass(parameters params, changes ...func(*storagev1.StorageClass)) *storagev1.StorageClass {
	GinkgoHelper()
	source := &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: unique("class")}, Provisioner: driverName, Parameters: parameters, AllowVolumeExpansion: new(true),
	}
	for _, change := range changes {
		change(source)
	}
	return create(source)
}

func retain(source *storagev1.StorageClass) {
	source.ReclaimPolicy = new(corev1.PersistentVolumeReclaimRetain)
}

func named(name string) func(*storagev1.StorageClass) {
	return func(source *storagev1.StorageClass) { source.Name = name }
}

// newClaim makes a claim as Kubernetes hands it to a provisioner.
func newClaim(className string, changes ...func(*corev1.PersistentVolumeClaim)) *corev1.PersistentVolumeClaim {
	GinkgoHelper()
	claim := &corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: tenantA, Name: unique("claim"), Annotations: params{storagehelpers.AnnStorageProvisioner: driverName}},
		Spec: corev1.PersistentVolumeClaimSpec{
			StorageClassName: &className,
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Resources:        corev1.VolumeResourceRequirements{Requests: size("1500M")},
		},
	}
	for _, change := range changes {
		change(claim)
	}
	return create(claim)
}

func called(namespace, name string) func(*corev1.PersistentVolumeClaim) {
	return func(claim *corev1.PersistentVolumeClaim) { claim.Namespace, claim.Name = namespace, name }
}

func size(text string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: resource.MustParse(text)}
}

func staticVolume(bucketName string, options ...string) *corev1.PersistentVolume {
	name := unique("static")
	return &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		Capacity: size("1Gi"), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}, MountOptions: options,
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{
			Driver: driverName, VolumeHandle: name, VolumeAttributes: params{"bucketName": bucketName},
		}},
	}}
}

func newMount(source v1alpha1.MountSource) *v1alpha1.S3Mount {
	GinkgoHelper()
	source.VolumeHandle, source.Engine = source.VolumeName, v1alpha1.EngineMountpoint
	mount := create(&v1alpha1.S3Mount{
		ObjectMeta: metav1.ObjectMeta{Name: unique("mount")}, Spec: v1alpha1.S3MountSpec{NodeName: "node-1", Image: "image", Source: source},
	})
	editStatus(mount, func() { mount.Status.Phase = v1alpha1.MountDraining })
	return mount
}

func volumes() []corev1.PersistentVolume {
	GinkgoHelper()
	var list corev1.PersistentVolumeList
	Expect(admin.List(context.Background(), &list)).To(Succeed())
	return list.Items
}

func intents() []corev1.ConfigMap {
	GinkgoHelper()
	var list corev1.ConfigMapList
	Expect(admin.List(context.Background(), &list, client.HasLabels{LabelIntent})).To(Succeed())
	return list.Items
}

// volumeNamed returns nil if there is none.
func volumeNamed(name string) *corev1.PersistentVolume {
	GinkgoHelper()
	pv, err := find[corev1.PersistentVolume](context.Background(), admin, "", name)
	Expect(err).NotTo(HaveOccurred())
	return pv
}

func volumeOf(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	GinkgoHelper()
	return volumeNamed(class.VolumeName(claim.UID))
}

func (p *provisioner) tryClaim(claim *corev1.PersistentVolumeClaim) error {
	_, err := p.reconcileClaim(context.Background(), keyOf(claim))
	return err
}

func (p *provisioner) tryVolume(pv *corev1.PersistentVolume) error {
	_, err := p.reconcileVolume(context.Background(), requestFor(pv))
	return err
}

func requestFor(object client.Object) reconcile.Request {
	return reconcile.Request{NamespacedName: client.ObjectKeyFromObject(object)}
}

// bind does what Kubernetes' volume controller would.
func bind(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	GinkgoHelper()
	pv := volumeOf(claim)
	Expect(pv).NotTo(BeNil(), "the claim has no volume; its events: %v", events.on(claim))
	edit(claim, func() { claim.Spec.VolumeName = pv.Name })
	editStatus(pv, func() { pv.Status.Phase = corev1.VolumeBound })
	return pv
}

// release deletes a volume's claim, and does what Kubernetes' volume controller then would.
func release(pv *corev1.PersistentVolume) *corev1.PersistentVolume {
	GinkgoHelper()
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: pv.Spec.ClaimRef.Namespace, Name: pv.Spec.ClaimRef.Name}}
	Expect(client.IgnoreNotFound(admin.Delete(context.Background(), claim))).To(Succeed())
	editStatus(pv, func() { pv.Status.Phase = corev1.VolumeReleased })
	return pv
}

// filled provisions and binds a claim, and writes the file "file" into its volume.
func filled(claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	GinkgoHelper()
	Expect(p.tryClaim(claim)).To(Succeed())
	pv := bind(claim)
	put(class.LocationOf(pv).Bucket, class.LocationOf(pv).MountPrefix()+"file")
	return pv
}

// put stores empty objects, for which the server needs no volume file.
func put(bucket string, keys ...string) {
	GinkgoHelper()
	for _, key := range keys {
		server.Put(bucket, key, nil)
	}
}

// restored makes a released copy of a volume, as a restore from a backup does. If the name stays, the original goes.
func restored(pv *corev1.PersistentVolume, change func(*corev1.PersistentVolume)) *corev1.PersistentVolume {
	GinkgoHelper()
	backup := pv.DeepCopy()
	backup.UID, backup.ResourceVersion = "", ""
	change(backup)
	if backup.Name == pv.Name {
		edit(pv, func() { pv.Finalizers = nil })
		remove(pv)
	}
	return release(create(backup))
}

func unchanged(*corev1.PersistentVolume) {}

// refuseRequests has the proxy answer the matching requests with an error.
func refuseRequests(status int, code string, matches func(*http.Request) bool) {
	proxy.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if matches(r) {
			testenv.WriteS3Error(w, status, code)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func isWrite(r *http.Request) bool { return r.Method != http.MethodGet && r.Method != http.MethodHead }

func isBulkDelete(r *http.Request) bool { return r.URL.Query().Has("delete") }

func numbered(prefix string, count int) []string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprintf("%s%06d", prefix, i)
	}
	return keys
}
