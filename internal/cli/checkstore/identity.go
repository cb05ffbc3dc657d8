package checkstore

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/credentials"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// identity is a set of keys, with the CAs that are trusted for them.
type identity struct {
	name, ca string
	keys     *aws.Credentials
	// skipped stands in for the check of keys that cannot be had.
	skipped *Check
}

// signIn chooses the keys that the provisioner would use for a volume, and finds those of its mounts.
func (t *Target) signIn(ctx context.Context, source *Source, pv *corev1.PersistentVolume, ca string) error {
	bundle, err := source.authorities(ctx)
	if err != nil {
		return err
	}
	ca = strings.TrimSpace(ca + "\n" + bundle)
	provisioner, mounts, err := t.secretsOf(source, pv)
	if err != nil {
		return err
	}
	own, err := t.read(ctx, source, provisioner, ca)
	switch {
	case err != nil:
		return err
	case own == nil && provisioner != nil && source.live != nil:
		return fmt.Errorf("%s does not exist; create it, or if its name depends on a claim's namespace, give that with -n", describe(provisioner))
	case own == nil:
		if own, err = localIdentity(ctx, ca, t.volume.OnAWS()); err != nil {
			return err
		}
		t.secrets.add(own.keys)
		t.explainLocalKeys(source, provisioner, own)
	}
	t.config.Keys, t.config.Identity, t.config.Trust.CA = own.keys, own.name, own.ca
	if t.volume.PodIdentity {
		t.notes = append(t.notes, "Mounts sign in as their pods' service accounts, which cannot be tried from here.")
	}
	if mounts == nil || provisioner != nil && *mounts == *provisioner {
		return nil
	}
	if t.mounts, err = t.read(ctx, source, mounts, ca); t.mounts == nil {
		t.mounts = &identity{skipped: new(t.withoutMountKeys(source, mounts, err))}
	}
	return nil
}

// secretsOf returns nil for an identity that is no Secret.
func (t *Target) secretsOf(source *Source, pv *corev1.PersistentVolume) (provisioner, mounts *corev1.SecretReference, err error) {
	if t.volume.Team != "" {
		// A bucket that a claim names is never reached with the driver's keys.
		return pv.Spec.CSI.NodePublishSecretRef, nil, nil
	}
	var driver *corev1.SecretReference
	if name := t.spec.S3.CredentialsSecret; name != "" {
		driver = &corev1.SecretReference{Namespace: source.namespace(), Name: name}
	}
	v, asDriver := t.volume, false
	switch mounts = pv.Spec.CSI.NodePublishSecretRef; {
	case v.Anonymous || v.PodIdentity:
		mounts = nil
	case v.DriverIdentity || mounts == nil:
		mounts, asDriver = driver, true
	}
	if provisioner = class.ProvisionerSecret(pv); provisioner != nil {
		return provisioner, mounts, nil
	}
	clusters := v.Endpoint == strings.TrimRight(t.spec.S3.Endpoint, "/") || t.spec.S3.Endpoint == "" && v.OnAWS()
	if !clusters && !asDriver && (source.live != nil || source.cluster.Kind != "") {
		return nil, nil, fmt.Errorf("the class has a store (%s) and an identity of its own, so the driver's keys are not sent there; name a Secret in its parameter %s",
			v.Endpoint, class.ParameterProvisionerSecretName)
	}
	return driver, mounts, nil
}

func describe(secret *corev1.SecretReference) string {
	return fmt.Sprintf("the Secret %s/%s", secret.Namespace, secret.Name)
}

// read returns nil if there is no such Secret.
func (t *Target) read(ctx context.Context, source *Source, ref *corev1.SecretReference, ca string) (*identity, error) {
	if ref == nil {
		return nil, nil
	}
	entries, err := source.secret(ctx, *ref)
	if entries == nil {
		return nil, err
	}
	found, err := identityOf(describe(ref), entries, ca)
	if err == nil {
		t.secrets.add(found.keys)
	}
	return found, err
}

func identityOf(name string, entries map[string][]byte, ca string) (*identity, error) {
	keys, err := credentials.Keys(entries)
	if err != nil {
		return nil, fmt.Errorf("%s cannot be used: %w", name, err)
	}
	return &identity{
		name: name, ca: strings.TrimSpace(ca + "\n" + string(entries[credentials.CAKey])),
		keys: &aws.Credentials{AccessKeyID: keys.ID, SecretAccessKey: keys.Secret, SessionToken: keys.SessionToken},
	}, nil
}

// localIdentity finds keys as AWS's own programs do. Only Amazon S3 is given those of this machine's role.
func localIdentity(ctx context.Context, ca string, onAWS bool) (*identity, error) {
	entries := map[string][]byte{}
	for _, name := range []string{"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"} {
		entries[name] = []byte(os.Getenv(name))
	}
	if found, err := identityOf("the environment", entries, ca); !errors.Is(err, credentials.ErrNoKeys) {
		return found, err
	}
	metadata := imds.ClientDisabled
	if onAWS {
		metadata = imds.ClientDefaultEnableState
	}
	const fix = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
	settings, err := config.LoadDefaultConfig(ctx, config.WithEC2IMDSClientEnableState(metadata))
	if err != nil {
		return nil, fmt.Errorf("the AWS configuration cannot be read (%w); %s", err, fix)
	}
	keys, err := settings.Credentials.Retrieve(ctx)
	switch {
	case err == nil:
		return &identity{name: "this machine's AWS configuration", ca: ca, keys: &keys}, nil
	case os.Getenv("AWS_PROFILE") != "":
		return nil, errors.New("the profile in AWS_PROFILE gives no keys; sign in to it again, or name another")
	}
	return nil, errors.New("no keys were found; " + fix)
}

// explainLocalKeys says how the cluster's identity relates to the one that is tried.
func (t *Target) explainLocalKeys(source *Source, provisioner *corev1.SecretReference, own *identity) {
	switch {
	case provisioner != nil:
		t.notes = append(t.notes, fmt.Sprintf("The file does not have %s, so the keys of %s were tried in its place.", describe(provisioner), own.name))
	case t.volume.Team != "":
		t.notes = append(t.notes, fmt.Sprintf("The keys of %s were tried in place of a team's own.", own.name))
	case t.hasClass || own.keys.SessionToken != "":
		t.notes = append(t.notes, fmt.Sprintf("The keys of %s were tried. The class names no Secret, so in a cluster it uses the driver's identity.", own.name))
	default:
		t.useSecret(source.namespace(), own.ca != "")
	}
}

func (t *Target) withoutMountKeys(source *Source, mounts *corev1.SecretReference, err error) Check {
	perClaim := false
	for key, value := range t.class.Parameters {
		perClaim = perClaim || strings.Contains(key, "secret-name") && strings.Contains(value, "${")
	}
	switch {
	case apierrors.IsForbidden(err):
		return Check{Result: Skipped, Detail: describe(mounts) + " cannot be read, so its keys were not tried"}
	case err != nil:
		p := problem.Read("", err.Error(), "")
		return fails(p.Cause, p.Fix)
	case source.live == nil:
		return Check{Result: Skipped, Detail: "the file does not have " + describe(mounts)}
	case !perClaim:
		return fails(describe(mounts)+" does not exist", "create it")
	}
	return Check{Result: Skipped, Detail: describe(mounts) + " does not exist", Fix: "to try a tenant's keys, give its namespace with -n"}
}
