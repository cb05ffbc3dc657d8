package provisioner

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/mountpod"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/node/credentials"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// lookTimeout is for the two small reads with which all work on a volume starts. It keeps a store
// that accepts connections and never answers from holding the workers.
const lookTimeout = 10 * time.Second

// storage is a volume's place in the store, opened as the identity that provisions it.
type storage struct {
	class.Location
	bucket *store.Bucket
	// exists is whether the bucket did when it was opened.
	exists bool
	// proof is the one that makes the storage this volume's, in this cluster.
	proof store.Proof
	// endpoint is where the volume points today, and madeAt where it pointed when it was made.
	endpoint, madeAt string
	onAWS            bool
	// storageClass is that of the volume's objects, or empty.
	storageClass string
}

// open connects to the storage that a provisioned volume names, at the endpoint where it is mounted.
func (p *provisioner) open(ctx context.Context, pv *corev1.PersistentVolume, spec *v1alpha1.MountpointClusterSpec) (*storage, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	vol, err := parseForStore(pv, spec)
	if err != nil {
		return nil, err
	}
	if err := checkDestination(pv, vol, spec); err != nil {
		return nil, err
	}
	s := &storage{Location: class.LocationOf(pv), endpoint: vol.Endpoint, madeAt: pv.Annotations[class.AnnotationEndpoint], onAWS: vol.OnAWS()}
	s.storageClass, _ = vol.Options.Get(class.OptionStorageClass)
	s.proof = store.Proof{Version: store.ProofVersion, Volume: pv.Name, Bucket: s.Bucket, Prefix: s.MountPrefix(), OwnBucket: s.OwnBucket()}
	if s.proof.Cluster, err = p.clusterID(ctx); err != nil {
		return nil, err
	}
	vol.Anonymous = false // That is for the volume's mounts.
	if s.bucket, err = p.connect(ctx, vol, class.ProvisionerSecret(pv), spec); err != nil {
		return nil, err
	}
	if s.exists, err = s.bucket.Exists(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// connect opens a volume's bucket with a Secret's keys, or as the driver if secret is nil, unless the volume signs nothing.
// Either identity assumes the volume's role.
func (p *provisioner) connect(ctx context.Context, vol *volume.Volume, secret *corev1.SecretReference, spec *v1alpha1.MountpointClusterSpec) (_ *store.Bucket, err error) {
	if err := checkTeamKeys(vol, secret); err != nil {
		return nil, err
	}
	cfg := store.ConfigOf(vol)
	cfg.Trust.STSEndpoint = spec.S3.STSEndpoint
	if vol.Region == "" && vol.OnAWS() {
		if cfg.HomeRegion, err = p.homeRegion(ctx); err != nil {
			return nil, err
		}
	}
	if cfg.Trust.CA, err = p.authorities(ctx, spec.S3.CABundle); err != nil {
		return nil, err
	}
	if vol.Anonymous {
		cfg.Anonymous, cfg.Identity = true, "anonymous users"
	} else if err := p.addKeys(ctx, &cfg, secret, spec); err != nil {
		return nil, err
	}
	return p.stores.Open(ctx, cfg)
}

// homeRegion returns the region of the nodes that are AWS's, or "" unless there is exactly one.
func (p *provisioner) homeRegion(ctx context.Context) (string, error) {
	var nodes corev1.NodeList
	if err := p.client.List(ctx, &nodes, client.UnsafeDisableDeepCopy); err != nil {
		return "", fmt.Errorf("reading the nodes' region: %w", err)
	}
	home := ""
	for i := range nodes.Items {
		region := mountpod.AWSRegion(&nodes.Items[i])
		if region == "" {
			continue
		}
		if home != "" && home != region {
			return "", nil
		}
		home = region
	}
	return home, nil
}

// checkRegion keeps a new bucket out of a region that nobody chose. Other stores seldom have more than one.
func (s *storage) checkRegion() error {
	if s.onAWS && !s.bucket.HasRegion() {
		return fmt.Errorf("no region is known in which to make the bucket %q; set spec.s3.region in the MountpointCluster", s.Bucket)
	}
	return nil
}

func parseAnyEngine(pv *corev1.PersistentVolume, spec *v1alpha1.MountpointClusterSpec) (*volume.Volume, error) {
	source := volume.SourceOfPV(pv, spec)
	// What today's default engine cannot mount can still be copied and deleted.
	source.Engine = v1alpha1.EngineMountpoint
	vol, err := volume.Parse(source)
	if err != nil {
		return nil, fmt.Errorf("the volume is not valid: %w", err)
	}
	return vol, nil
}

// parseForStore refuses a volume that no longer mounts the storage which was made for it.
func parseForStore(pv *corev1.PersistentVolume, spec *v1alpha1.MountpointClusterSpec) (*volume.Volume, error) {
	vol, err := parseAnyEngine(pv, spec)
	if err != nil {
		return nil, err
	}
	made := class.LocationOf(pv)
	if made.Bucket == "" {
		return nil, refusal{because("the volume lacks the annotation %s, so this provisioner did not make it", class.AnnotationBucket).
			WithFix(problem.Admin, "delete its objects by hand if they are not needed")}
	}
	if prefix := cmp.Or(vol.FormerPrefix, vol.Prefix); vol.Bucket != made.Bucket || prefix != made.MountPrefix() {
		return nil, refusal{because("the volume was made at s3://%s/%s but now points to s3://%s/%s", made.Bucket, made.MountPrefix(), vol.Bucket, prefix).
			WithFix(problem.Admin, "undo that edit, or delete the objects by hand")}
	}
	return vol, nil
}

// checkDestination keeps the driver's credentials from a store at which no admin has pointed them:
// one that is not the cluster's, and that the volume itself reaches as somebody else.
func checkDestination(pv *corev1.PersistentVolume, vol *volume.Volume, spec *v1alpha1.MountpointClusterSpec) error {
	clusters := vol.Endpoint == volume.CleanEndpoint(spec.S3.Endpoint) || spec.S3.Endpoint == "" && vol.OnAWS()
	elsewhere := vol.Endpoint
	if clusters && vol.RoleARN != "" && vol.STSEndpoint != spec.S3.STSEndpoint {
		clusters, elsewhere = false, vol.STSEndpoint // Assuming the role would send them there.
	}
	if clusters || mountsAsDriver(pv, vol) || class.ProvisionerSecret(pv) != nil {
		return nil
	}
	return fmt.Errorf("the volume has a store (%s) and an identity of its own, so the driver's credentials are not sent there; name a Secret in the class's parameter %s, or in an existing volume's annotation %s",
		elsewhere, class.ParameterProvisionerSecretName, class.AnnotationSecretName)
}

func mountsAsDriver(pv *corev1.PersistentVolume, vol *volume.Volume) bool {
	return !vol.Anonymous && !vol.PodIdentity && (vol.DriverIdentity || pv.Spec.CSI.NodePublishSecretRef == nil)
}

// readProof returns the proof that is in the store for this place, or nil.
func (s *storage) readProof(ctx context.Context) (*store.Proof, error) {
	if !s.exists {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	return s.bucket.ReadProof(ctx, s.proof.Key())
}

// checkSameStore tells storage that is gone from storage that is looked for in another store.
func (s *storage) checkSameStore() error {
	if s.endpoint == volume.CleanEndpoint(s.madeAt) {
		return nil
	}
	return refusal{because("%s was made at %s, and is not found at %s, where the volume now points", s.Location, cmp.Or(s.madeAt, "AWS"), cmp.Or(s.endpoint, "AWS")).
		WithFix(problem.Admin, "give the volume the mount option endpoint-url, or delete the objects by hand")}
}

// mayBeHidden is true for a bucket that is not found, and may still be there. Only on Amazon S3 does a name mean the same
// bucket to all keys: Garage gives a bucket its name for the key that made it, and Ceph has a set of names for each tenant.
func (s *storage) mayBeHidden() bool { return !s.exists && !s.onAWS }

func notFound(s *storage) problem.Problem {
	return because("the bucket %q is not found with the provisioner's keys, and nothing shows that it was deleted", s.Bucket).
		WithFix(problem.Admin, "look for it with the keys that made it, and delete its objects by hand if they are not needed")
}

// addKeys never falls back from a Secret that is named to another identity.
func (p *provisioner) addKeys(ctx context.Context, cfg *store.Config, ref *corev1.SecretReference, spec *v1alpha1.MountpointClusterSpec) error {
	if ref == nil && spec.S3.CredentialsSecret == "" {
		return nil
	}
	ref = cmp.Or(ref, &corev1.SecretReference{Namespace: p.namespace, Name: spec.S3.CredentialsSecret})
	name := fmt.Sprintf("the Secret %s/%s", ref.Namespace, ref.Name)
	if ref.Namespace != p.namespace && !spec.Controller.SecretsInAnyNamespace {
		return fmt.Errorf("%s is outside the operator's namespace; keep it in %s, or set spec.controller.secretsInAnyNamespace in the MountpointCluster", name, p.namespace)
	}
	secret, err := find[corev1.Secret](ctx, p.live, ref.Namespace, ref.Name)
	if err != nil {
		return fmt.Errorf("reading %s: %w", name, err)
	}
	if secret == nil {
		return fmt.Errorf("%s does not exist; create it", name)
	}
	keys, err := credentials.Keys(secret.Data)
	if err != nil {
		return fmt.Errorf("%s cannot be used: %w", name, err)
	}
	cfg.Identity = name
	cfg.Keys = &aws.Credentials{AccessKeyID: keys.ID, SecretAccessKey: keys.Secret, SessionToken: keys.SessionToken}
	// A Secret's CA is trusted only for requests that its own keys sign.
	cfg.Trust.CA = strings.TrimSpace(cfg.Trust.CA + "\n" + string(secret.Data[credentials.CAKey]))
	return nil
}

// authorities returns the cluster's private CAs.
func (p *provisioner) authorities(ctx context.Context, ref *v1alpha1.CABundleReference) (string, error) {
	injected, _ := os.ReadFile(names.TrustedCAFile) // Only OpenShift has it.
	if ref == nil {
		return string(injected), nil
	}
	bundle, err := find[corev1.ConfigMap](ctx, p.live, p.namespace, ref.Name)
	if err != nil {
		return "", fmt.Errorf("reading spec.s3.caBundle: %w", err)
	}
	if bundle == nil || bundle.Data[ref.Key] == "" {
		return "", fmt.Errorf("the ConfigMap %s/%s, which spec.s3.caBundle names, is missing or has no key %q; create or correct it", p.namespace, ref.Name, ref.Key)
	}
	return string(injected) + "\n" + bundle.Data[ref.Key], nil
}
