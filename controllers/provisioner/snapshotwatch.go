package provisioner

import (
	"context"
	"time"

	"github.com/go-logr/logr"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// crdPoll is how soon the snapshot CRDs are noticed.
const crdPoll = 5 * time.Second

func contentKey(content *snapshotv1.VolumeSnapshotContent) claimKey {
	return claimKey{Name: content.Name, UID: content.UID, Lane: laneSnapshots}
}

// watchContents runs with or without the snapshot CRDs, since records of snapshots can outlast them.
func (p *provisioner) watchContents(mgr manager.Manager) error {
	busy := handler.TypedEnqueueRequestsFromMapFunc(func(_ context.Context, content *snapshotv1.VolumeSnapshotContent) []claimKey {
		if isReady(content) && content.DeletionTimestamp == nil {
			return nil
		}
		return []claimKey{contentKey(content)}
	})
	onceKnown := func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[claimKey]) error {
		go func() {
			err := wait.PollUntilContextCancel(ctx, crdPoll, true, func(context.Context) (bool, error) {
				_, err := mgr.GetRESTMapper().RESTMapping(snapshotv1.SchemeGroupVersion.WithKind(kindContent).GroupKind(), snapshotv1.SchemeGroupVersion.Version)
				return err == nil, nil
			})
			if err == nil {
				contents := source.TypedKind(mgr.GetCache(), &snapshotv1.VolumeSnapshotContent{}, busy)
				if err = contents.Start(ctx, queue); err == nil {
					err = contents.WaitForSync(ctx)
				}
			}
			if err != nil && ctx.Err() == nil {
				log.FromContext(ctx).Error(err, "Watching VolumeSnapshotContents")
			}
		}()
		return nil
	}
	return builder.TypedControllerManagedBy[claimKey](mgr).Named(string(laneSnapshots)).
		WithOptions(queueOptions[claimKey](provisionWorkers)).
		WithLogConstructor(func(key *claimKey) logr.Logger {
			logger := mgr.GetLogger().WithValues("controller", laneSnapshots)
			if key == nil {
				return logger
			}
			return logger.WithValues("content", key.Name)
		}).
		Watches(&v1alpha1.MountpointCluster{}, p.unfinishedIn(laneSnapshots), builder.WithPredicates(settingsChanged())).
		WatchesRawSource(source.TypedFunc[claimKey](onceKnown)).
		WatchesRawSource(p.sweepIntents(laneSnapshots)).
		Complete(reconcile.TypedFunc[claimKey](p.reconcileContent))
}
