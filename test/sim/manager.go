package sim

import (
	"context"
	"fmt"
	"sync"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/controller"
	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/volumehandles"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
)

// Manager is a running manager with the controller role's cache, which can be made to fall behind.
type Manager struct {
	// Stop ends the manager and waits for it. It is also called at the spec's end.
	Stop func()
	// Cache shows what the manager has seen so far.
	Cache client.Reader

	mutex sync.Mutex
	held  map[string]chan struct{}
}

// StartManager starts a manager with what setup adds to it.
func StartManager(config *rest.Config, setup func(context.Context, manager.Manager) error) *Manager {
	GinkgoHelper()
	m := &Manager{held: map[string]chan struct{}{}}
	options, err := controller.ManagerOptions(controller.Options{Namespace: names.DefaultNamespace, MetricsAddress: "0"})
	Expect(err).NotTo(HaveOccurred())
	options.Controller.SkipNameValidation = new(true)
	newInformer := options.Cache.NewInformer
	options.Cache.NewInformer = func(source toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		return newInformer(m.delayed(source, example), example, resync, indexers)
	}
	mgr, err := manager.New(config, options)
	Expect(err).NotTo(HaveOccurred())
	m.Cache = mgr.GetCache()
	ctx, cancel := context.WithCancel(context.Background())
	Expect(volumehandles.Index(ctx, mgr.GetFieldIndexer())).To(Succeed())
	Expect(setup(ctx, mgr)).To(Succeed())
	ended := make(chan error, 1)
	go func() { ended <- mgr.Start(ctx) }()
	m.Stop = sync.OnceFunc(func() {
		cancel()
		m.CatchUp()
		Expect(<-ended).To(Succeed())
	})
	DeferCleanup(m.Stop)
	Expect(mgr.GetCache().WaitForCacheSync(ctx)).To(BeTrue())
	return m
}

// Hold keeps changes to the example's kind out of the cache until CatchUp. That includes those already on their
// way, so a spec that needs an earlier change to be seen first waits for it in Cache.
func (m *Manager) Hold(example runtime.Object) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if kind := fmt.Sprintf("%T", example); m.held[kind] == nil {
		m.held[kind] = make(chan struct{})
	}
}

// CatchUp ends every Hold.
func (m *Manager) CatchUp() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	for _, gate := range m.held {
		close(gate)
	}
	clear(m.held)
}

func (m *Manager) delayed(source toolscache.ListerWatcher, example runtime.Object) toolscache.ListerWatcher {
	inner := toolscache.ToListerWatcherWithContext(source)
	return &toolscache.ListWatch{
		ListWithContextFunc: inner.ListWithContext,
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			watcher, err := inner.WatchWithContext(ctx, options)
			if err != nil {
				return nil, err
			}
			return watch.Filter(watcher, func(event watch.Event) (watch.Event, bool) {
				m.mutex.Lock()
				gate := m.held[fmt.Sprintf("%T", example)]
				m.mutex.Unlock()
				if gate != nil {
					<-gate
				}
				return event, true
			}), nil
		},
	}
}

// Gauges returns the gauges that managers serve, each under its name and its label values, joined by "/".
func Gauges() (map[string]float64, error) {
	families, err := metrics.Registry.Gather()
	gauges := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			name := family.GetName()
			for _, label := range metric.GetLabel() {
				name += "/" + label.GetValue()
			}
			if gauge := metric.GetGauge(); gauge != nil {
				gauges[name] = gauge.GetValue()
			}
		}
	}
	return gauges, err
}
