package provisioner

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// This file is for a team's volume: one whose claim names a bucket that exists. The provisioner
// writes nothing to its store, and reads only with the team's own Secret.

// checkRequest refuses a claim that asks for other storage than its class gives.
func checkRequest(claim *corev1.PersistentVolumeClaim, c *class.Class) error {
	if c.ExistingBuckets && dataSourceOf(claim) != nil {
		return refusal{because("the claim has a data source, and nothing is copied into an existing bucket").
			WithFix(problem.User, "create it without one, or with a class that makes new volumes")}
	}
	if err := c.CheckAnnotations(claim); err != nil {
		return refusal{err}
	}
	return nil
}

// bindExisting creates a team's volume. It needs no intent record, since it makes nothing else.
func (p *provisioner) bindExisting(ctx context.Context, claim *corev1.PersistentVolumeClaim, pv *corev1.PersistentVolume, spec *v1alpha1.MountpointClusterSpec) error {
	vol, err := parseAnyEngine(pv, spec)
	if err != nil {
		return err
	}
	uri := pv.Spec.CSI.VolumeAttributes[volume.AttributeBucketName]
	message := fmt.Sprintf("made the volume %s for %s, whose objects stay when the claim is deleted", pv.Name, uri)
	// The controller can act neither as a pod, nor with a Secret that it may not read.
	if vol.PodIdentity || !spec.Controller.SecretsInAnyNamespace {
		message += "; the bucket and the credentials are first tried when a pod uses the claim"
	} else if err := p.tryExisting(ctx, vol, pv.Spec.CSI.NodePublishSecretRef, spec); err != nil {
		return err
	}
	if err := p.createVolume(ctx, pv, nil); err != nil {
		return err
	}
	log.FromContext(ctx).Info("Made a volume for an existing bucket", "volume", pv.Name, "location", uri)
	p.events.normal(claim, ReasonProvisioningSucceeded, message)
	p.metrics.provisions.WithLabelValues(resultSuccess).Inc()
	return nil
}

// tryExisting lists a team's prefix as a mount would, so that a mistake is found while the claim can still be corrected.
func (p *provisioner) tryExisting(ctx context.Context, vol *volume.Volume, secret *corev1.SecretReference, spec *v1alpha1.MountpointClusterSpec) error {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	bucket, err := p.connect(ctx, vol, secret, spec)
	if err != nil {
		return err
	}
	_, err = bucket.Probe(ctx, vol.Prefix)
	if failure, ok := errors.AsType[*store.Error](err); ok && failure.Code == "NoSuchBucket" {
		return because("the bucket %q does not exist", vol.Bucket).
			WithFix(problem.User, "create it, or correct the claim's annotation %s", class.AnnotationClaimBucket)
	}
	return err
}

// checkTeamKeys guards every connection. A claim's author can name any bucket, so no wider keys may follow that name.
func checkTeamKeys(vol *volume.Volume, secret *corev1.SecretReference) error {
	if vol.Team == "" || secret != nil && secret.Namespace == vol.Team {
		return nil
	}
	return refusal{because("the bucket %q was named by a claim, so it is reached only with a Secret of the namespace %q", vol.Bucket, vol.Team)}
}

// dropExisting does all that the reclaim policy Delete means for a team's volume: it deletes the PersistentVolume.
func (p *provisioner) dropExisting(ctx context.Context, pv *corev1.PersistentVolume) (reconcile.Result, error) {
	if !class.Released(pv) || pv.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimDelete || pv.DeletionTimestamp != nil {
		return reconcile.Result{}, nil
	}
	claim, err := find[corev1.PersistentVolumeClaim](ctx, p.live, pv.Spec.ClaimRef.Namespace, pv.Spec.ClaimRef.Name)
	if err != nil {
		return reconcile.Result{}, err
	}
	// A claim that is restored along with its volume has a new UID, which makes the volume look released.
	if claim != nil && claim.Spec.VolumeName == pv.Name || p.checkUnmounted(ctx, pv) != nil {
		return reconcile.Result{RequeueAfter: slowestRetry}, nil
	}
	if err := p.client.Delete(ctx, pv, client.Preconditions{UID: &pv.UID, ResourceVersion: &pv.ResourceVersion}); err != nil {
		return reconcile.Result{}, err
	}
	p.events.normal(pv, ReasonDataKept, "the claim has gone, and "+pv.Spec.CSI.VolumeAttributes[volume.AttributeBucketName]+" is kept as it is")
	return reconcile.Result{}, nil
}
