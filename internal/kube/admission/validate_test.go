package admission

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

func TestAMistakeIsRefusedOnlyInAVolumeThatIsReallyNew(t *testing.T) {
	for name, c := range map[string]struct {
		meta    metav1.ObjectMeta
		claim   *corev1.ObjectReference
		refused bool
	}{
		"written by hand":      {refused: true},
		"reserved for a claim": {claim: &corev1.ObjectReference{Name: "data"}, refused: true},
		"saved while bound":    {claim: &corev1.ObjectReference{Name: "data", UID: "1"}},
		"saved and unbound":    {meta: metav1.ObjectMeta{Annotations: map[string]string{"pv.kubernetes.io/bound-by-controller": "yes"}}},
		"restored by Velero":   {meta: metav1.ObjectMeta{Labels: map[string]string{"velero.io/restore-name": "nightly"}}},
		"provisioned":          {meta: metav1.ObjectMeta{Annotations: map[string]string{"pv.kubernetes.io/provisioned-by": "driver"}}},
	} {
		t.Run(name, func(t *testing.T) {
			pv := &corev1.PersistentVolume{ObjectMeta: c.meta, Spec: corev1.PersistentVolumeSpec{ClaimRef: c.claim, MountOptions: []string{"prefix=./data/"}}}
			pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{VolumeAttributes: map[string]string{volume.AttributeBucketName: "bucket"}}
			warnings, err := checkSource(pv, &v1alpha1.MountpointClusterSpec{})
			if g := NewWithT(t); c.refused {
				g.Expect(err).To(MatchError(ContainSubstring(`".." part`)))
			} else {
				g.Expect(warnings, err).To(ConsistOf(ContainSubstring(`".." part`)))
			}
		})
	}
}
