package volume

import (
	"fmt"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// AttributeTeam marks a volume whose bucket a claim's author chose, and holds that claim's namespace. The
// provisioner sets it. It is an attribute because those cannot be edited, and because an S3Mount carries them.
const AttributeTeam = names.Prefix + "existing-bucket-of"

// team holds such a volume to an identity that its team has anyway.
func (p *parser) team() error {
	v, secret := p.volume, p.source.SecretRef
	const cause = "an existing bucket that a claim names is mounted only with that team's own identity"
	switch v.Team = p.source.Attributes[AttributeTeam]; {
	case v.Team == "":
	case v.DriverIdentity:
		return fmt.Errorf("%s, never with the driver's; remove %s: driver from the class", cause, AttributeAuthenticationSource)
	case secret == nil && !v.PodIdentity:
		return fmt.Errorf("%s, and none is named; give the class the parameters csi.storage.k8s.io/node-publish-secret-name and -namespace, or %s: pod",
			cause, AttributeAuthenticationSource)
	case secret != nil && secret.Namespace != v.Team:
		return fmt.Errorf("%s, and the Secret %s/%s is not in the claim's namespace; set the class's parameter csi.storage.k8s.io/node-publish-secret-namespace to ${pvc.namespace}",
			cause, secret.Namespace, secret.Name)
	}
	return nil
}
