package cluster

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/install/rights"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	prometheus "github.com/mountpoint-operator/mountpoint-operator/internal/telemetry/monitoring"
)

// monitoringProbe is how often the operator looks whether the Prometheus operator's CRDs have arrived.
const monitoringProbe = 5 * time.Second

// monitoring lets Prometheus scrape the driver and alert on it, where the Prometheus operator's CRDs exist.
type monitoring struct{}

func (monitoring) getName() string { return "monitoring" }

func (monitoring) ensureCreated(ctx context.Context, p *pass) (outcome, error) {
	// Any Prometheus can be bound to the role.
	if err := p.apply(ctx, metricsRole()); err != nil {
		return outcome{}, err
	}
	kinds, err := p.monitoringKinds(ctx)
	if err != nil {
		return outcome{}, err
	}
	var faults []error
	for _, kind := range kinds {
		faults = append(faults, p.applyMonitoring(ctx, kind))
	}
	if len(kinds) == 0 || kinds[0] != prometheus.KindPodMonitor {
		faults = append(faults, p.withdrawScrapeToken(ctx))
	}
	if err := errors.Join(faults...); err != nil {
		return outcome{}, err
	}
	if len(kinds) == 0 {
		return done("The Prometheus operator's CRDs are not installed. Once they are, a PodMonitor and a PrometheusRule are made."), nil
	}
	return done("Applied: %s.", strings.Join(kinds, ", ")), nil
}

func (monitoring) ensureDeleted(ctx context.Context, p *pass) (outcome, error) {
	kinds, err := p.monitoringKinds(ctx)
	if err != nil {
		return outcome{}, err
	}
	var objects []client.Object
	for _, kind := range kinds {
		objects = append(objects, p.monitoringObject(kind))
	}
	account, binding, token := p.scraper()
	return p.remove(ctx, append(objects, token, binding, account, metricsRole())...)
}

func (p *pass) withdrawScrapeToken(ctx context.Context) error {
	_, _, token := p.scraper()
	cached, err := fetch(ctx, p.client, token)
	if cached != nil {
		_, err = p.remove(ctx, token)
	}
	return err
}

// monitoringKinds returns the kinds that the cluster serves, PodMonitor first.
func (p *pass) monitoringKinds(ctx context.Context) ([]string, error) {
	var served []string
	for _, kind := range []string{prometheus.KindPodMonitor, prometheus.KindRule} {
		// The client remembers a kind whose CRD has gone. Only a list tells that from a missing object.
		list := &metav1.PartialObjectMetadataList{}
		list.SetGroupVersionKind(prometheus.GroupVersion.WithKind(kind + "List"))
		err := p.live.List(ctx, list, client.InNamespace(p.Namespace), client.Limit(1))
		if err == nil {
			served = append(served, kind)
		} else if !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return served, nil
}

func (p *pass) applyMonitoring(ctx context.Context, kind string) error {
	if kind == prometheus.KindRule {
		rules, err := prometheus.Rules()
		if err != nil {
			return err
		}
		return applyWithSpec(ctx, p, kind, rules)
	}
	// Kubernetes deletes a token whose account does not exist, so the account comes first.
	account, binding, token := p.scraper()
	if err := p.apply(ctx, account, binding, token); err != nil {
		return err
	}
	return applyWithSpec(ctx, p, kind, prometheus.PodMonitor())
}

func applyWithSpec[Spec prometheus.PodMonitorSpec | prometheus.RuleSpec](ctx context.Context, p *pass, kind string, spec Spec) (err error) {
	object := p.monitoringObject(kind)
	if object.Object["spec"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(&spec); err != nil {
		return err
	}
	return p.apply(ctx, object)
}

// monitoringObject is unstructured because that is read past the cache, which cannot hold a kind
// that may not exist.
func (p *pass) monitoringObject(kind string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(prometheus.GroupVersion.WithKind(kind))
	object.SetNamespace(p.Namespace)
	object.SetName(names.Operator)
	object.SetLabels(merged(p.cluster.Spec.Monitoring.Labels, names.ComponentOperator.Labels()))
	return object
}

func metricsRole() *rbacv1.ClusterRole {
	return &rbacv1.ClusterRole{ObjectMeta: objectMeta(names.ComponentOperator, "", names.MetricsReader), Rules: []rbacv1.PolicyRule{rights.ReadMetrics()}}
}

// scraper returns the identity with which Prometheus scrapes. A PodMonitor takes a token only from a Secret.
func (p *pass) scraper() (*corev1.ServiceAccount, *rbacv1.ClusterRoleBinding, *corev1.Secret) {
	const name = names.MetricsReader
	token := &corev1.Secret{ObjectMeta: objectMeta(names.ComponentOperator, p.Namespace, name), Type: corev1.SecretTypeServiceAccountToken}
	token.Annotations = map[string]string{corev1.ServiceAccountNameKey: name}
	return &corev1.ServiceAccount{ObjectMeta: objectMeta(names.ComponentOperator, p.Namespace, name), AutomountServiceAccountToken: new(false)},
		&rbacv1.ClusterRoleBinding{ObjectMeta: objectMeta(names.ComponentOperator, "", name), RoleRef: roleRef("ClusterRole", name), Subjects: subjects(p.Namespace, name)},
		token
}

// watchMonitoring starts a pass when one of the Prometheus operator's kinds arrives or goes, and
// when our object of that kind changes. An informer would not start until the kind exists.
func watchMonitoring(mgr manager.Manager, namespace string) source.Func {
	return func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		api, err := metadata.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
		if err != nil {
			return err
		}
		startPass := func() { queue.Add(reconcile.Request{NamespacedName: client.ObjectKey{Name: v1alpha1.ClusterName}}) }
		for _, resource := range []string{"podmonitors", "prometheusrules"} {
			objects := api.Resource(prometheus.GroupVersion.WithResource(resource)).Namespace(namespace)
			watched := false
			go wait.UntilWithContext(ctx, func(ctx context.Context) {
				watch, err := objects.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + names.Operator})
				if watched || err == nil {
					startPass()
				}
				if watched = err == nil; !watched {
					return
				}
				defer watch.Stop()
				for range watch.ResultChan() {
					startPass()
				}
			}, monitoringProbe)
		}
		return nil
	}
}
