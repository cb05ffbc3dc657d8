package cluster

import (
	"context"
	"errors"
	"fmt"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// maxDoubts bounds the warnings in the status. They go there since the webhook's reach only the operator.
const maxDoubts = 3

// storageClasses keeps the classes of spec.storageClasses. A bad entry holds up no other, and
// leaves the class that it describes as it was.
type storageClasses struct{}

func (storageClasses) getName() string { return "storageClasses" }

func (storageClasses) ensureCreated(ctx context.Context, p *pass) (outcome, error) {
	var wanted, problems, doubts []string
	var faults []error
	for _, entry := range p.cluster.Spec.StorageClasses {
		wanted = append(wanted, entry.Name)
		object, warnings, err := storageClassObject(entry, &p.cluster.Spec)
		if err != nil {
			problems = append(problems, fmt.Sprintf("class %s: %s", entry.Name, err))
			continue
		}
		for _, warning := range warnings {
			doubts = append(doubts, fmt.Sprintf(" Class %s: %s.", entry.Name, warning))
		}
		err = p.apply(ctx, object)
		if _, taken := errors.AsType[*takenError](err); taken || apierrors.IsInvalid(err) {
			problems = append(problems, err.Error())
		} else {
			faults = append(faults, err)
		}
	}
	pruned, err := p.prune(ctx, p.client, &storagev1.StorageClassList{}, wanted...)
	switch err := errors.Join(append(faults, err)...); {
	case err != nil:
		return outcome{}, err
	case len(problems) > 0:
		return stalled("InvalidClass", "Correct spec.storageClasses: %s", strings.Join(problems, "; ")), nil
	case pruned.state != stateDone:
		return pruned, nil
	case len(wanted) == 0:
		return done("The spec lists no StorageClass."), nil
	}
	return done("Applied: %s.%s", some(wanted), strings.Join(doubts[:min(len(doubts), maxDoubts)], "")), nil
}

func (storageClasses) ensureDeleted(ctx context.Context, p *pass) (outcome, error) {
	return p.prune(ctx, p.live, &storagev1.StorageClassList{})
}

func storageClassObject(entry v1alpha1.StorageClassSpec, spec *v1alpha1.MountpointClusterSpec) (object *storagev1.StorageClass, warnings []string, err error) {
	object, err = class.FromSpec(entry, spec.DriverName)
	if err != nil {
		return nil, nil, err
	}
	object.Labels = names.ComponentController.Labels()
	warnings, err = class.Validate(object, spec)
	return object, warnings, err
}
