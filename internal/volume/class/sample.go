package class

import corev1 "k8s.io/api/core/v1"

// SampleVolume returns the PersistentVolume that a claim in the namespace would get, without there being one.
func (c *Class) SampleVolume(namespace string) (*corev1.PersistentVolume, error) {
	claim := sampleClaim()
	claim.Namespace = namespace
	return c.Volume(claim)
}
