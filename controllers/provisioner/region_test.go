package provisioner

import (
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume/class"
)

var _ = Describe("A new bucket's region on AWS", func() {
	It("is that of the nodes, if they are AWS's and agree", func(ctx context.Context) {
		addNode := func(providerID, region string) {
			DeferCleanup(remove, create(&corev1.Node{
				ObjectMeta: metav1.ObjectMeta{Name: unique("node"), Labels: params{corev1.LabelTopologyRegion: region}},
				Spec:       corev1.NodeSpec{ProviderID: providerID},
			}))
		}
		addNode("gce://project/zone/name", "us-central1")
		Expect(p.homeRegion(ctx)).To(BeEmpty())
		addNode("aws:///eu-north-1a/i-1", "eu-north-1")
		Expect(p.homeRegion(ctx)).To(Equal("eu-north-1"))
		addNode("aws:///eu-west-1a/i-2", "eu-west-1")
		Expect(p.homeRegion(ctx)).To(BeEmpty())
	})

	It("is never a guess", func(ctx context.Context) {
		GinkgoT().Setenv("AWS_REGION", "")
		GinkgoT().Setenv("AWS_DEFAULT_REGION", "")
		check := func(homeRegion string) error {
			bucket, err := p.stores.Open(ctx, store.Config{Bucket: "new", Endpoint: proxy.URL, HomeRegion: homeRegion, Keys: &aws.Credentials{}})
			Expect(err).NotTo(HaveOccurred())
			return p.checkFree(ctx, &storage{Location: class.Location{Bucket: "new"}, bucket: bucket, onAWS: true}, nil, false)
		}
		Expect(check("")).To(MatchError(ContainSubstring("set spec.s3.region")))
		Expect(check("eu-north-1")).To(Succeed())
	})
})
