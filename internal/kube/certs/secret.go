package certs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// Secrets are those of the operator's namespace.
type Secrets struct {
	// Reader must not be a cache.
	Reader    client.Reader
	Writer    client.Writer
	Namespace string
}

// Get reads one by name.
func (s Secrets) Get(ctx context.Context, name string) (*corev1.Secret, error) {
	secret := &corev1.Secret{}
	return secret, s.Reader.Get(ctx, client.ObjectKey{Namespace: s.Namespace, Name: name}, secret)
}

// RenewOwn brings the self-signed Secret up to date, and returns its data and when it is next due.
// Of several callers at once one writes, and the others then find its certificate good.
//
// The operator makes the Secret, empty. So the controller needs no right to create Secrets, with
// which it could obtain any service account's token.
func (s Secrets) RenewOwn(ctx context.Context, now time.Time) (data map[string][]byte, due time.Time, err error) {
	err = retry.RetryOnConflict(retry.DefaultRetry, func() error {
		secret, err := s.Get(ctx, names.WebhookSecret)
		if err != nil {
			return err
		}
		if secret.Labels[names.LabelUnit] == "" {
			return errors.New("the operator did not make it")
		}
		if data, due, err = Renew(secret.Data, DNSName(s.Namespace), now); err != nil || maps.EqualFunc(data, secret.Data, bytes.Equal) {
			return err
		}
		secret.Data = data
		if err := s.Writer.Update(ctx, secret); err != nil {
			return err
		}
		log.FromContext(ctx).Info("Wrote the self-signed certificate", "secret", secret.Name, "nextRenewal", due)
		return nil
	})
	if err != nil {
		return nil, time.Time{}, fmt.Errorf("renewing Secret %s: %w", names.WebhookSecret, err)
	}
	return data, due, nil
}
