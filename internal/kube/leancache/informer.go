// Package leancache keeps a manager's cache small: objects are dropped and trimmed as they arrive, in
// the first list too.
package leancache

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
)

// pageSize bounds how many whole objects are in memory at once.
const pageSize = 200

// Trim shrinks an object in place, and reports whether the cache should hold it at all. For one
// object that answer must not change from true to false, or the cache would keep an old copy.
type Trim func(runtime.Object) (keep bool)

// NewInformer returns a value for controller-runtime's cache.Options.NewInformer. A transform alone
// would not do: it cannot drop an object, and on an API server without streaming lists it runs
// only after the whole list has been decoded.
func NewInformer(trim Trim) func(toolscache.ListerWatcher, runtime.Object, time.Duration, toolscache.Indexers) toolscache.SharedIndexInformer {
	return func(source toolscache.ListerWatcher, example runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		trimmed := trimmedSource{toolscache.ToListerWatcherWithContext(source), trim}
		return toolscache.NewSharedIndexInformer(&toolscache.ListWatch{
			ListWithContextFunc:  trimmed.list,
			WatchFuncWithContext: trimmed.watch,
		}, example, resync, indexers)
	}
}

type trimmedSource struct {
	source toolscache.ListerWatcherWithContext
	trim   Trim
}

func (s trimmedSource) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	// With a resource version the API server may ignore the limit. The newest state satisfies any.
	options.ResourceVersion, options.ResourceVersionMatch, options.Limit = "", "", pageSize
	kept := &metainternal.List{}
	for {
		page, err := s.source.ListWithContext(ctx, options)
		if err != nil {
			return nil, err
		}
		position, err := meta.ListAccessor(page)
		if err != nil {
			return nil, fmt.Errorf("reading a page of a list: %w", err)
		}
		err = meta.EachListItemWithAlloc(page, func(object runtime.Object) error {
			if s.keep(object) {
				kept.Items = append(kept.Items, object)
			}
			return nil
		})
		if err != nil {
			return nil, fmt.Errorf("reading a page of a list: %w", err)
		}
		kept.ResourceVersion = position.GetResourceVersion()
		if options.Continue = position.GetContinue(); options.Continue == "" {
			return kept, nil
		}
	}
}

func (s trimmedSource) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	incoming, err := s.source.WatchWithContext(ctx, options)
	if err != nil {
		return nil, err
	}
	// Unlike watch.Filter, this goroutine also ends when the reader stops with an event unread.
	events := make(chan watch.Event)
	outgoing := watch.NewProxyWatcher(events)
	go func() {
		defer close(events)
		defer incoming.Stop()
		s.forward(incoming.ResultChan(), events, outgoing.StopChan())
	}()
	return outgoing, nil
}

func (s trimmedSource) forward(from <-chan watch.Event, to chan<- watch.Event, stop <-chan struct{}) {
	for {
		select {
		case <-stop:
			return
		case event, open := <-from:
			if !open {
				return
			}
			if event.Type != watch.Bookmark && event.Type != watch.Error && !s.keep(event.Object) {
				continue
			}
			select {
			case to <- event:
			case <-stop:
				return
			}
		}
	}
}

func (s trimmedSource) keep(object runtime.Object) bool {
	if accessor, ok := object.(metav1.Object); ok {
		accessor.SetManagedFields(nil)
	}
	return s.trim(object)
}
