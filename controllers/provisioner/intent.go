package provisioner

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
	keyCopy     = "copy.json"
)

// intent says that a volume's storage was found free, and that it may since have been made.
type intent struct {
	object *corev1.ConfigMap
	// volume is the planned one. Like a real one, it carries all that deletion needs.
	// A snapshot's has the VolumeSnapshotContent as its claim.
	volume *corev1.PersistentVolume
	// copy is nil for a volume that starts empty.
	copy *copyState
}

// key is that of the claim or the VolumeSnapshotContent for which the work is done.
func (i *intent) key() claimKey {
	owner := i.volume.Spec.ClaimRef
	key := claimKey{owner.Namespace, owner.Name, owner.UID, laneEmpty}
	if owner.Kind == kindContent {
		key.Lane = laneSnapshots
	} else if i.copy != nil {
		key.Lane = laneCopies
	}
	return key
}

// name is the volume's, except where a content deletes a snapshot that was taken for another.
func (i *intent) name() string {
	if key := i.key(); key.Lane == laneSnapshots {
		return class.SnapshotName(key.UID)
	}
	return i.volume.Name
}

// sound reports whether a decoded record has all that is done with it.
func (i *intent) sound() bool {
	pv := i.volume
	if pv.Spec.CSI == nil || pv.Spec.ClaimRef == nil {
		return false
	}
	if i.copy != nil && !i.at(stageDiscarding) {
		known := i.at(stagePlanned) || i.at(stageCopying) || i.at(stageOffered)
		if from := i.copy.From; !known || from == nil || from.Volume == nil || from.Volume.Spec.CSI == nil {
			return false
		}
	}
	if pv.Spec.ClaimRef.Kind == kindContent {
		return i.copy != nil && strings.HasPrefix(pv.Name, class.SnapshotName(""))
	}
	return pv.Name == class.VolumeName(pv.Spec.ClaimRef.UID)
}

func (p *provisioner) intentMeta(kind, id string) metav1.ObjectMeta {
	labels := names.ComponentController.Labels()
	labels[LabelIntent] = kind
	return metav1.ObjectMeta{Namespace: p.namespace, Name: "mountpoint-" + kind + "-" + id, Labels: labels}
}

func decodeIntent(object *corev1.ConfigMap) (*intent, error) {
	record := &intent{object: object, volume: &corev1.PersistentVolume{}}
	err := json.Unmarshal([]byte(object.Data[keyVolume]), record.volume)
	if state, found := object.Data[keyCopy]; found && err == nil {
		err = json.Unmarshal([]byte(state), &record.copy)
	}
	if err != nil || !record.sound() {
		return nil, fmt.Errorf("the intent record %s/%s is damaged; look at %s, then delete the ConfigMap", object.Namespace, object.Name, object.Data[keyLocation])
	}
	return record, nil
}

// readIntent returns the record with this name, or nil. It drops one that was restored from a backup,
// if that is another cluster's or the record is a copy's.
func (p *provisioner) readIntent(ctx context.Context, name string) (*intent, error) {
	object, err := find[corev1.ConfigMap](ctx, p.live, p.namespace, p.intentMeta(intentProvision, name).Name)
	if object == nil {
		return nil, err
	}
	id, err := p.clusterID(ctx)
	if err != nil {
		return nil, err
	}
	record, err := decodeIntent(object)
	if object.Data[keyCluster] != id || err == nil && record.copy != nil && cmp.Or(record.copy.Record, object.UID) != object.UID {
		return nil, client.IgnoreNotFound(p.client.Delete(ctx, object))
	}
	return record, err
}

// writeIntent records a plan, over the earlier record for the same storage if there is one.
func (p *provisioner) writeIntent(ctx context.Context, pv *corev1.PersistentVolume, state *copyState, earlier *intent) (*intent, error) {
	record := &intent{volume: pv, copy: state}
	if earlier != nil {
		record.object = earlier.object
	}
	return record, p.saveIntent(ctx, record)
}

// saveIntent fails if somebody else has written the record since it was read, which stops a deposed leader's copy.
func (p *provisioner) saveIntent(ctx context.Context, record *intent) error {
	encoded, err := json.Marshal(record.volume)
	if err != nil {
		return err
	}
	id, err := p.clusterID(ctx)
	if err != nil {
		return err
	}
	object := &corev1.ConfigMap{
		ObjectMeta: p.intentMeta(intentProvision, record.name()),
		Data:       map[string]string{keyVolume: string(encoded), keyLocation: class.LocationOf(record.volume).String(), keyCluster: id},
	}
	if record.copy != nil {
		if encoded, err = json.Marshal(record.copy); err != nil {
			return err
		}
		object.Data[keyCopy] = string(encoded)
	}
	switch {
	case record.object == nil:
		err = p.client.Create(ctx, object)
	case maps.Equal(record.object.Data, object.Data):
		return nil
	default:
		object.ResourceVersion = record.object.ResourceVersion
		err = p.client.Update(ctx, object)
	}
	if err != nil {
		return fmt.Errorf("recording the intent to provision: %w", err)
	}
	record.object = object
	return nil
}

// dropIntent deletes a record, which may be nil, and leaves the store alone.
func (p *provisioner) dropIntent(ctx context.Context, record *intent) error {
	if record == nil {
		return nil
	}
	return p.deleteIntent(ctx, record.name())
}

func (p *provisioner) deleteIntent(ctx context.Context, volumeName string) error {
	p.metrics.forgetCopy(volumeName)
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

// unfinishedClaims returns the claims and VolumeSnapshotContents, present or gone, that have an intent record.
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
		keys = append(keys, record.key())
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
