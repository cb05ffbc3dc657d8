package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/certs"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// certificateRecheck bounds the wait for a renewal, since timers stand still while a machine sleeps.
const certificateRecheck = time.Hour

// certInit looks after the certificate that the controller's init container makes, or the user's
// own, and registers the webhook that serves it.
type certInit struct{}

func (certInit) getName() string { return "certInit" }

// trust is what the API server needs to know of the certificate being served.
type trust struct {
	secret string
	// bundle is nil when OpenShift injects the CA.
	bundle []byte
	expiry time.Time
}

func (certInit) ensureCreated(ctx context.Context, p *pass) (outcome, error) {
	if err := p.apply(ctx, p.selfSignedSecret(), webhookService(p.Namespace)); err != nil {
		return outcome{}, err
	}
	served, err := p.givenCertificate(ctx)
	if served == nil && err == nil {
		served, err = p.selfSignedCertificate(ctx)
	}
	if err != nil {
		return outcome{}, err
	}
	if served == nil {
		return waiting(reasonProgressing, "Waiting for the controller's certgen container to make the certificate."), nil
	}
	p.certificateExpiry = served.expiry
	p.recheckIn(min(served.expiry.Sub(p.now)+time.Second, certificateRecheck))
	if err := p.registerWebhook(ctx, served.bundle); err != nil {
		return outcome{}, err
	}
	return done("The webhook serves Secret %s, valid until %s.", served.secret, served.expiry.UTC().Format(time.RFC3339)), nil
}

func (certInit) ensureDeleted(ctx context.Context, p *pass) (outcome, error) {
	registration := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: objectMeta(names.ComponentController, "", names.Webhook)}
	return p.remove(ctx, registration, webhookService(p.Namespace), p.selfSignedSecret())
}

// selfSignedSecret has no data, so that applying it never touches the certificate.
func (p *pass) selfSignedSecret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: objectMeta(names.ComponentController, p.Namespace, names.WebhookSecret)}
}

func (p *pass) secrets() certs.Secrets {
	return certs.Secrets{Reader: p.live, Writer: p.client, Namespace: p.Namespace}
}

// givenCertificate returns nil, with a warning if one is named, unless the user's Secret is good.
func (p *pass) givenCertificate(ctx context.Context) (*trust, error) {
	name := p.cluster.Spec.Certificates.SecretName
	if name == "" {
		return nil, nil
	}
	fallBack := func(reason string, why error) (*trust, error) {
		p.warn(v1alpha1.ConditionCertificateFallback, problem.New(reason,
			"the Secret %s/%s, named in spec.certificates.secretName, cannot be served: %s. A self-signed certificate is served until it can", p.Namespace, name, why))
		p.recheckIn(time.Minute) // It may only be early.
		return nil, nil
	}
	secret, err := p.secrets().Get(ctx, name)
	if apierrors.IsNotFound(err) {
		return fallBack("SecretMissing", errors.New("it does not exist"))
	} else if err != nil {
		return nil, fmt.Errorf("reading Secret %s: %w", name, err)
	}
	certificate, err := certs.Load(secret.Data, certs.DNSName(p.Namespace), p.now)
	if err != nil {
		return fallBack("CertificateInvalid", err)
	}

	served := &trust{secret: name, bundle: certs.Bundle(secret.Data[certs.KeyCA]), expiry: certificate.Leaf.NotAfter}
	roots := served.bundle
	if len(secret.Data[certs.KeyCA]) == 0 && p.OpenShift {
		if roots, err = p.serviceCA(ctx); err != nil || len(roots) == 0 {
			return served, err
		}
	}
	if served.expiry, err = certs.Verify(certificate, roots, p.now); err != nil {
		return fallBack("CertificateInvalid", err)
	}
	return served, nil
}

// serviceCA returns the CA that OpenShift will inject, if it has published it in the namespace.
func (p *pass) serviceCA(ctx context.Context) ([]byte, error) {
	published := &corev1.ConfigMap{}
	if err := p.live.Get(ctx, client.ObjectKey{Namespace: p.Namespace, Name: "openshift-service-ca.crt"}, published); client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("reading OpenShift's service CA: %w", err)
	}
	return []byte(published.Data["service-ca.crt"]), nil
}

// selfSignedCertificate renews our own certificate. It returns nil while the first is certgen's to make.
func (p *pass) selfSignedCertificate(ctx context.Context) (*trust, error) {
	pods, err := p.operandPods(ctx, names.ComponentController)
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }) {
		if secret, err := p.secrets().Get(ctx, names.WebhookSecret); err != nil || len(secret.Data) == 0 {
			return nil, client.IgnoreNotFound(err)
		}
	}
	data, due, err := p.secrets().RenewOwn(ctx, p.now)
	if err != nil {
		return nil, err
	}
	p.recheckIn(due.Sub(p.now))
	expiry, err := certs.Check(data, certs.DNSName(p.Namespace), p.now)
	return &trust{secret: names.WebhookSecret, bundle: certs.Bundle(data[certs.KeyCA]), expiry: expiry}, err
}
