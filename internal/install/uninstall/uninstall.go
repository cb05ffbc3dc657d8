// Package uninstall removes the driver. Helm runs it too, before it removes the operator.
package uninstall

import (
	"context"
	"fmt"
	"io"
	"time"

	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/install/usage"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

const poll = 250 * time.Millisecond

// Options are the command's flags.
type Options struct {
	Force   bool
	Timeout time.Duration
}

// Run removes the driver, and reports its progress to out.
func Run(ctx context.Context, c client.Client, options Options, out io.Writer) error {
	cluster := &v1alpha1.MountpointCluster{}
	if err := c.Get(ctx, client.ObjectKey{Name: v1alpha1.ClusterName}, cluster); apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		_, err := fmt.Fprintln(out, "There is no MountpointCluster, so there is no driver to remove.")
		return err
	} else if err != nil {
		return fmt.Errorf("reading the MountpointCluster: %w", err)
	}
	if options.Force {
		patch := client.MergeFrom(cluster.DeepCopy())
		metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, names.AnnotationForceTeardown, "true")
		if err := c.Patch(ctx, cluster, patch); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("annotating the MountpointCluster: %w", err)
		}
	} else if err := refuseIfInUse(ctx, c, cluster); err != nil {
		return err
	}
	if err := c.Delete(ctx, cluster); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting the MountpointCluster: %w", err)
	}
	if err := awaitRemoval(ctx, c, options.Timeout, out); err != nil {
		return err
	}
	_, err := fmt.Fprintln(out, "The driver is removed. The operator can now be removed in the way that it was installed.")
	return err
}

func refuseIfInUse(ctx context.Context, c client.Client, cluster *v1alpha1.MountpointCluster) error {
	driver := &storagev1.CSIDriver{}
	err := c.Get(ctx, client.ObjectKey{Name: cluster.Spec.DriverName}, driver)
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("reading the CSIDriver: %w", err)
	}
	if foreign := err == nil && driver.Labels[names.LabelUnit] == ""; foreign || cluster.TearingDown() {
		return nil // The volumes are another driver's, or it is too late to ask.
	}
	found, err := usage.Find(ctx, c, cluster)
	if err != nil || found.None() {
		return err
	}
	return fmt.Errorf("nothing was deleted, because volumes are in use. %s", found)
}

func awaitRemoval(ctx context.Context, c client.Client, timeout time.Duration, out io.Writer) error {
	var said string
	state := "the operator has not begun; check that it is running"
	err := wait.PollUntilContextTimeout(ctx, poll, timeout, true, func(ctx context.Context) (bool, error) {
		cluster := &v1alpha1.MountpointCluster{}
		if err := c.Get(ctx, client.ObjectKey{Name: v1alpha1.ClusterName}, cluster); err != nil {
			if ctx.Err() == nil {
				state = err.Error()
			}
			return apierrors.IsNotFound(err), nil
		}
		// A deletion raises the generation, so an older condition is not about it.
		ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady)
		if ready == nil || ready.ObservedGeneration != cluster.Generation || ready.Message == said {
			return false, nil
		}
		said, state = ready.Message, ready.Message
		_, err := fmt.Fprintln(out, said)
		return false, err
	})
	if wait.Interrupted(err) {
		return fmt.Errorf("the MountpointCluster is still there after %s, and its deletion goes on: %s", timeout, state)
	}
	return err
}
