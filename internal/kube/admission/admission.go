// Package admission is the validating webhook for this driver's PersistentVolumes and StorageClasses.
// It uses the parsers of the node plugin and the provisioner, so it refuses only what they would,
// and the mistakes that they put up with for the sake of volumes that exist.
package admission

import (
	"context"
	"crypto/tls"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/certs"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// Options say where the webhook runs.
type Options struct {
	// Namespace is the operator's.
	Namespace string
	// Host is empty for every address. Port 0 turns the webhook off.
	Host string
	Port int
}

// Setup makes every replica of the manager serve the webhook. It starts with or without a certificate.
// The manager's cache needs handles.Index.
func Setup(mgr manager.Manager, options Options) error {
	if options.Port == 0 {
		return nil
	}
	source := certs.NewSource(mgr.GetAPIReader(), options.Namespace)
	server := webhook.NewServer(webhook.Options{Host: options.Host, Port: options.Port, TLSOpts: []func(*tls.Config){func(config *tls.Config) {
		config.GetCertificate = source.GetCertificate
		config.MinVersion = tls.VersionTLS12
		config.NextProtos = []string{"http/1.1"} // HTTP/2 would let any pod flood the server with stream resets.
	}}})
	reader := mgr.GetClient()
	server.Register(names.WebhookPathVolume, admission.WithValidator(mgr.GetScheme(), validator[*corev1.PersistentVolume]{reader, checkVolume}))
	server.Register(names.WebhookPathClass, admission.WithValidator(mgr.GetScheme(), validator[*storagev1.StorageClass]{reader, checkClass}))
	return errors.Join(mgr.Add(server), mgr.Add(preload{source}))
}

// preload gives a replica that gets no calls a certificate to keep serving through a change.
type preload struct{ source *certs.Source }

func (p preload) Start(ctx context.Context) error {
	wait.UntilWithContext(ctx, func(ctx context.Context) { p.source.Current(ctx) }, time.Minute)
	return nil
}

func (preload) NeedLeaderElection() bool { return false }
