package cluster

import (
	"context"
	"errors"
	"fmt"

	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const labelInlineVolumeProfile = "security.openshift.io/csi-ephemeral-volume-profile"

// csiDriver tells Kubernetes how to call the driver, and claims its name.
type csiDriver struct{}

func (csiDriver) getName() string { return "csiDriver" }

func (csiDriver) ensureCreated(ctx context.Context, p *pass) (outcome, error) {
	driver := p.csiDriverObject()
	err := p.apply(ctx, driver)
	if _, taken := errors.AsType[*takenError](err); taken {
		return stalled("ForeignDriver", "Another driver is installed as %s, so nothing of ours is started. Uninstall that driver, CSIDriver included; "+
			"or, to run beside it, delete this MountpointCluster and create it again with another spec.driverName.", driver.Name), nil
	}
	if err != nil {
		return outcome{}, err
	}
	return done("CSIDriver %s is applied.", driver.Name), nil
}

func (csiDriver) ensureDeleted(ctx context.Context, p *pass) (outcome, error) {
	return p.remove(ctx, p.csiDriverObject())
}

func (p *pass) csiDriverObject() *storagev1.CSIDriver {
	driver := &storagev1.CSIDriver{
		ObjectMeta: objectMeta(names.ComponentNode, "", p.cluster.Spec.DriverName),
		Spec: storagev1.CSIDriverSpec{
			AttachRequired:    new(false),
			PodInfoOnMount:    new(true),
			RequiresRepublish: new(true),
			// The plugin takes the fsGroup as a mount option; the kubelet must not walk a bucket to chown it.
			FSGroupPolicy: new(storagev1.NoneFSGroupPolicy),
			// Ephemeral is listed whatever spec.inlineVolumes says, because the list cannot be changed.
			VolumeLifecycleModes: []storagev1.VolumeLifecycleMode{storagev1.VolumeLifecyclePersistent, storagev1.VolumeLifecycleEphemeral},
			TokenRequests: []storagev1.TokenRequest{
				{Audience: names.AudienceSTS, ExpirationSeconds: new(int64(3600))},
				{Audience: names.AudiencePodIdentity, ExpirationSeconds: new(int64(3600))},
			},
		},
	}
	if p.TokensInSecrets {
		// Keeps workloads' tokens out of the volume context, which tools log. The plugin reads both places.
		driver.Spec.ServiceAccountTokenInSecrets = new(true)
	}
	if p.OpenShift && p.cluster.Spec.InlineVolumes {
		driver.Labels[labelInlineVolumeProfile] = "restricted"
	}
	return driver
}

// OffersTokensInSecrets asks the API server, in a dry run, whether it keeps that field of a CSIDriver.
// Its version does not tell, as a feature gate can turn the field off. A wrong "no" breaks nothing.
func OffersTokensInSecrets(ctx context.Context, writer client.Writer) bool {
	trial := &storagev1.CSIDriver{
		ObjectMeta: metav1.ObjectMeta{GenerateName: names.Binary + "-"},
		Spec:       storagev1.CSIDriverSpec{TokenRequests: []storagev1.TokenRequest{{Audience: names.AudienceSTS}}, ServiceAccountTokenInSecrets: new(true)},
	}
	err := writer.Create(ctx, trial, client.DryRunAll, client.FieldValidation(metav1.FieldValidationIgnore))
	return err == nil && trial.Spec.ServiceAccountTokenInSecrets != nil
}

// detectForeignDriver is for deletion, which comes to the CSIDriver last but must know at once.
func (p *pass) detectForeignDriver(ctx context.Context) error {
	current, err := fetch(ctx, p.live, p.csiDriverObject())
	if err != nil {
		return fmt.Errorf("reading the CSIDriver: %w", err)
	}
	p.foreignDriver = current != nil && !ours(current)
	return nil
}
