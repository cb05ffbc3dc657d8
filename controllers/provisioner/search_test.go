package provisioner

import (
	"context"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

// pagedVolumes answers each request for a page with the next one that it is sent.
type pagedVolumes struct {
	client.Reader
	asked chan string
	pages chan corev1.PersistentVolumeList
}

func (r pagedVolumes) List(_ context.Context, list client.ObjectList, options ...client.ListOption) error {
	r.asked <- (&client.ListOptions{}).ApplyOptions(options).Continue
	*list.(*corev1.PersistentVolumeList) = <-r.pages
	return nil
}

var _ = Describe("The search for other volumes", func() {
	It("finds in the index every place that matches, and no neighbour", func() {
		deep := strings.Repeat("a/", indexDepth)
		prefixes := []string{"", "/", "a/", "a//", "ab/", "a/b/", "a/b/c/", deep, deep + "a/", deep + "a/b/", deep + "b/"}
		filed := func(at place, wanted search) bool {
			return slices.ContainsFunc(at.keys(), func(key string) bool { return slices.Contains(wanted.keys, key) })
		}
		for _, made := range prefixes {
			location := class.Location{Bucket: "shared", Prefix: made}
			for _, bucket := range []string{"shared", "Shared", "other", "team-s3alias", "arn:aws:s3:r:1:accesspoint/team"} {
				for _, prefix := range prefixes {
					for _, wanted := range []search{inside(location), overlapping(location)} {
						if at := (place{bucket: bucket, prefix: prefix}); wanted.matches(at) {
							Expect(filed(at, wanted)).To(BeTrue(), "%v for %s", at, location)
						}
					}
				}
			}
		}
		Expect(filed(place{bucket: "shared", prefix: "team/one/"}, overlapping(class.Location{Bucket: "shared", Prefix: "team/two/"}))).To(BeFalse())
	})

	It("reads every page, and shares a list only among those who asked before it began", func(ctx context.Context) {
		var shared census
		live := pagedVolumes{asked: make(chan string, 10), pages: make(chan corev1.PersistentVolumeList, 10)}
		results := make(chan map[string][]place, 3)
		ask := func() {
			volumes, _ := shared.take(ctx, live)
			results <- volumes
		}
		go ask()
		Eventually(live.asked, patience).Should(Receive())
		go ask()
		go ask()
		Consistently(live.asked, "300ms").ShouldNot(Receive())
		live.pages <- corev1.PersistentVolumeList{}
		Eventually(results, patience).Should(Receive(BeEmpty()))

		first := corev1.PersistentVolumeList{Items: []corev1.PersistentVolume{*staticVolume("one")}}
		first.Continue = "more"
		live.pages <- first
		live.pages <- corev1.PersistentVolumeList{Items: []corev1.PersistentVolume{*staticVolume("two")}}
		for range 2 {
			Eventually(results, patience).Should(Receive(HaveLen(2)))
		}
		Expect([]string{<-live.asked, <-live.asked}).To(Equal([]string{"", "more"}))
		Expect(live.asked).To(BeEmpty())
	})
})
