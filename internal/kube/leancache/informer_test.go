package leancache_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/mountpoint-operator/mountpoint-operator/internal/kube/leancache"
)

func TestLean(t *testing.T) {
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(30 * time.Second)
	RunSpecs(t, "Lean informer")
}

func numberedPod(i int) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{
		Name: fmt.Sprint(i), Generation: int64(i), ResourceVersion: fmt.Sprint(i + 1),
		Annotations: map[string]string{"bulk": "data"}, ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "kubectl"}},
	}}
}

var _ = It("pages through an API server without streaming lists, and keeps only trimmed objects that are wanted", func(ctx SpecContext) {
	const total = 1000
	requests, events := make(chan metav1.ListOptions, total), watch.NewFakeWithChanSize(2, false)
	old := &toolscache.ListWatch{
		ListWithContextFunc: func(_ context.Context, options metav1.ListOptions) (runtime.Object, error) {
			requests <- options
			next, _ := strconv.Atoi(options.Continue) // The first page has none, and starts at 0.
			page := &corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: "5000"}}
			for ; next < total && len(page.Items) < int(options.Limit); next++ {
				page.Items = append(page.Items, *numberedPod(next))
			}
			if next < total {
				page.Continue = strconv.Itoa(next)
			}
			return page, nil
		},
		WatchFuncWithContext: func(_ context.Context, options metav1.ListOptions) (watch.Interface, error) {
			if options.SendInitialEvents != nil || options.ResourceVersion != "5000" {
				return nil, errors.New("only a watch from the list's version is served")
			}
			return events, nil
		},
	}
	informer := leancache.NewInformer(func(object runtime.Object) bool {
		pod := object.(*corev1.Pod)
		pod.Annotations = nil
		return pod.Generation%400 == 0
	})(old, &corev1.Pod{}, 0, nil)
	running, stop := context.WithCancel(ctx)
	go informer.RunWithContext(running)

	Eventually(informer.GetStore().ListKeys).Should(ConsistOf("0", "400", "800"))
	Expect(len(requests)).To(BeNumerically(">=", 5))
	for range len(requests) {
		Expect(<-requests).To(HaveField("ResourceVersion", ""), "an API server ignores the limit at resource version 0")
	}
	events.Add(numberedPod(5001))
	events.Add(numberedPod(5200))
	Eventually(informer.GetStore().ListKeys).Should(ConsistOf("0", "400", "800", "5200"))
	Expect(informer.GetStore().List()).To(HaveEach(And(HaveField("Annotations", BeEmpty()), HaveField("ManagedFields", BeEmpty()))))
	stop()
	Eventually(events.IsStopped).Should(BeTrue())
})
