package cluster

import (
	"bytes"
	"context"
	"fmt"
	"time"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/certs"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// caOverlap is how long the previous CA stays registered beside a new one. API servers learn of a
// change a moment after it is stored, and meanwhile need the previous certificate.
const caOverlap = 15 * time.Second

func (p *pass) registerWebhook(ctx context.Context, wanted []byte) error {
	previous, until, err := p.registeredBundle(ctx)
	if err != nil {
		return err
	}
	if until.IsZero() || !bytes.HasPrefix(previous, wanted) {
		until = p.now.Add(caOverlap).Truncate(time.Second)
	}
	both := certs.Bundle(wanted, previous)
	if wanted == nil || bytes.Equal(both, wanted) || !p.now.Before(until) {
		return p.apply(ctx, p.registration(wanted, time.Time{}))
	}
	p.recheckIn(until.Sub(p.now))
	return p.apply(ctx, p.registration(both, until))
}

// registeredBundle returns the CAs that we last registered, and the end of an overlap if there is
// one. It returns none if someone else has changed the registration.
func (p *pass) registeredBundle(ctx context.Context) (bundle []byte, until time.Time, err error) {
	current := &admissionv1.ValidatingWebhookConfiguration{}
	if err := p.live.Get(ctx, client.ObjectKey{Name: names.Webhook}, current); err != nil || len(current.Webhooks) == 0 {
		return nil, time.Time{}, client.IgnoreNotFound(err)
	}
	bundle = current.Webhooks[0].ClientConfig.CABundle
	until, _ = time.Parse(time.RFC3339, current.Annotations[certs.AnnotationOverlap]) // It is zero without one.
	intent, err := p.intent(p.registration(bundle, until))
	if err != nil || !upToDate(intent, current) {
		return nil, time.Time{}, err
	}
	return bundle, until, nil
}

func (p *pass) registration(bundle []byte, overlapUntil time.Time) *admissionv1.ValidatingWebhookConfiguration {
	registration := webhookRegistration(p.Namespace, p.cluster.Spec.DriverName, bundle)
	if !overlapUntil.IsZero() {
		registration.Annotations = map[string]string{certs.AnnotationOverlap: overlapUntil.UTC().Format(time.RFC3339)}
	}
	return registration
}

func webhookService(namespace string) *corev1.Service {
	return &corev1.Service{
		ObjectMeta: objectMeta(names.ComponentController, namespace, names.Webhook),
		Spec: corev1.ServiceSpec{
			Selector: names.ComponentController.Labels(),
			Ports:    []corev1.ServicePort{{Name: "webhook", Port: 443, Protocol: corev1.ProtocolTCP, TargetPort: intstr.FromString("webhook")}},
		},
	}
}

// webhookRegistration has the API server decide what is ours, so that the webhook never sees, and
// can never delay, another driver's objects. Without a bundle it asks OpenShift for its service CA.
func webhookRegistration(namespace, driverName string, bundle []byte) *admissionv1.ValidatingWebhookConfiguration {
	webhook := func(group, resource, path, ofDriver, options string) admissionv1.ValidatingWebhook {
		return admissionv1.ValidatingWebhook{
			Name: resource + "." + v1alpha1.GroupVersion.Group,
			ClientConfig: admissionv1.WebhookClientConfig{
				Service: &admissionv1.ServiceReference{Namespace: namespace, Name: names.Webhook, Path: &path}, CABundle: bundle,
			},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update},
				Rule:       admissionv1.Rule{APIGroups: []string{group}, APIVersions: []string{"v1"}, Resources: []string{resource}},
			}},
			MatchConditions: []admissionv1.MatchCondition{
				{Name: "this-driver", Expression: fmt.Sprintf("object.%s == %q", ofDriver, driverName)},
				// Binding, resizing and the removal of finalizers never wait for the webhook.
				{Name: "new-or-new-options", Expression: fmt.Sprintf(
					"request.operation == 'CREATE' || !has(object.metadata.deletionTimestamp) && object.%s != oldObject.%[1]s", options)},
				// These two have run the same checks.
				{Name: "not-our-own", Expression: fmt.Sprintf("!(request.userInfo.username in [%q, %q])",
					userName(namespace, names.Controller), userName(namespace, names.Operator))},
			},
			FailurePolicy:           new(admissionv1.Ignore),
			SideEffects:             new(admissionv1.SideEffectClassNone),
			TimeoutSeconds:          new(int32(5)),
			AdmissionReviewVersions: []string{"v1"},
		}
	}
	registration := &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: objectMeta(names.ComponentController, "", names.Webhook),
		Webhooks: []admissionv1.ValidatingWebhook{
			webhook(corev1.GroupName, "persistentvolumes", names.WebhookPathVolume, "spec.?csi.?driver.orValue('')", "spec.?mountOptions.orValue([])"),
			webhook(storagev1.GroupName, "storageclasses", names.WebhookPathClass, "provisioner", "?mountOptions.orValue([])"),
		},
	}
	if bundle == nil {
		registration.Annotations = map[string]string{"service.beta.openshift.io/inject-cabundle": "true"}
	}
	return registration
}
