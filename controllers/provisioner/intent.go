package provisioner

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// LabelIntent marks the ConfigMaps that record work in progress. Its value is "provision" or "remove-bucket".
const LabelIntent = names.Prefix + "intent"

const (
	intentProvision    = "provision"
	intentRemoveBucket = "remove-bucket"
	// An intent record's entries. The location is for people.
	keyVolume   = "volume.json"
	keyLocation = "location"
	keyCluster  = "cluster"
)

// intent says that a volume's storage was found free, and that it may since have been made.
type intent struct {
	object *corev1.ConfigMap
	// volume is the planned one. Like a real one, it carries all that deletion needs.
	volume *corev1.PersistentVolume
}

func (p *provisioner) intentMeta(kind, id string) metav1.ObjectMeta {
	labels := names.ComponentController.Labels()
	labels[LabelIntent] = kind
	return metav1.ObjectMeta{Namespace: p.namespace, Name: "mountpoint-" + kind + "-" + id, Labels: labels}
}

func decodeIntent(object *corev1.ConfigMap) (*intent, error) {
	pv := &corev1.PersistentVolume{}
	if err := json.Unmarshal([]byte(object.Data[keyVolume]), pv); err != nil || pv.Spec.CSI == nil || pv.Spec.ClaimRef == nil ||
		pv.Name != class.VolumeName(pv.Spec.ClaimRef.UID) {
		return nil, fmt.Errorf("the intent record %s/%s is damaged; look at %s, then delete the ConfigMap", object.Namespace, object.Name, object.Data[keyLocation])
	}
	return &intent{object: object, volume: pv}, nil
}

// readIntent returns a claim's record, or nil. It drops one that was restored from another cluster's backup.
func (p *provisioner) readIntent(ctx context.Context, claim types.UID) (*intent, error) {
	object, err := find[corev1.ConfigMap](ctx, p.live, p.namespace, p.intentMeta(intentProvision, class.VolumeName(claim)).Name)
	if object == nil {
		return nil, err
	}
	id, err := p.clusterID(ctx)
	if err != nil {
		return nil, err
	}
	if object.Data[keyCluster] != id {
		return nil, client.IgnoreNotFound(p.client.Delete(ctx, object))
	}
	return decodeIntent(object)
}

// writeIntent records a plan, over the earlier record for the same storage if there is one.
func (p *provisioner) writeIntent(ctx context.Context, pv *corev1.PersistentVolume, earlier *intent) (*intent, error) {
	encoded, err := json.Marshal(pv)
	if err != nil {
		return nil, err
	}
	id, err := p.clusterID(ctx)
	if err != nil {
		return nil, err
	}
	object := &corev1.ConfigMap{
		ObjectMeta: p.intentMeta(intentProvision, pv.Name),
		Data:       map[string]string{keyVolume: string(encoded), keyLocation: class.LocationOf(pv).String(), keyCluster: id},
	}
	switch {
	case earlier == nil:
		err = p.client.Create(ctx, object)
	case earlier.object.Data[keyVolume] == object.Data[keyVolume]:
		return earlier, nil
	default:
		object.ResourceVersion = earlier.object.ResourceVersion
		err = p.client.Update(ctx, object)
	}
	if err != nil {
		return nil, fmt.Errorf("recording the intent to provision: %w", err)
	}
	return &intent{object: object, volume: pv}, nil
}

func (p *provisioner) deleteIntent(ctx context.Context, volumeName string) error {
	return client.IgnoreNotFound(p.client.Delete(ctx, &corev1.ConfigMap{ObjectMeta: p.intentMeta(intentProvision, volumeName)}))
}

func listIntents(ctx context.Context, live client.Reader, namespace string) (*corev1.ConfigMapList, error) {
	list := &corev1.ConfigMapList{}
	if err := live.List(ctx, list, client.InNamespace(namespace), client.MatchingLabels{LabelIntent: intentProvision}); err != nil {
		return nil, fmt.Errorf("listing intent records: %w", err)
	}
	return list, nil
}

// Unfinished names the records, each with its storage, of the provisionings that are neither complete nor undone.
func Unfinished(ctx context.Context, live client.Reader, namespace string) ([]string, error) {
	list, err := listIntents(ctx, live, namespace)
	if err != nil {
		return nil, err
	}
	var records []string
	for i := range list.Items {
		records = append(records, fmt.Sprintf("%s (%s)", list.Items[i].Name, list.Items[i].Data[keyLocation]))
	}
	return records, nil
}

// unfinishedClaims returns the claims, present or gone, that have an intent record.
func (p *provisioner) unfinishedClaims(ctx context.Context) ([]claimKey, error) {
	list, err := listIntents(ctx, p.live, p.namespace)
	if err != nil {
		return nil, err
	}
	var keys []claimKey
	for i := range list.Items {
		record, err := decodeIntent(&list.Items[i])
		if err != nil {
			p.events.warning(&list.Items[i], ReasonCleanupFailed, err)
			continue
		}
		claim := record.volume.Spec.ClaimRef
		keys = append(keys, claimKey{claim.Namespace, claim.Name, claim.UID})
	}
	return keys, nil
}

// removalRecord stands in for the proof of a volume's own bucket, which must go before the bucket can.
// It is named after the PersistentVolume's UID, which neither a copy nor a restored one has.
func (p *provisioner) removalRecord(pv *corev1.PersistentVolume) *corev1.ConfigMap {
	object := &corev1.ConfigMap{
		ObjectMeta: p.intentMeta(intentRemoveBucket, string(pv.UID)),
		Data:       map[string]string{keyLocation: class.LocationOf(pv).String()},
	}
	object.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "PersistentVolume", Name: pv.Name, UID: pv.UID}}
	return object
}
