package engines

import (
	"fmt"
	"hash/crc32"
	"io"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// Amazon S3 takes no more than 5 GiB in one upload or one copy.
var _ = describeEngines("A file above 5 GiB", []v1alpha1.Engine{mountpoint, s3fs}, func(engine v1alpha1.Engine) {
	It("is whole after its close and a rename", Label("long"), func(ctx SpecContext) {
		const mebibytes = 5<<10 + 100
		p := newPod(engine)
		if engine == mountpoint {
			p.source.Attributes["renameByCopy"] = "true"
		}
		p.mount()
		written := p.python(fmt.Sprintf(`import zlib
block, crc = bytearray(os.urandom(1 << 20)), 0
with open('model.tmp', 'wb') as f:
  for i in range(%d):
    block[:8] = i.to_bytes(8, 'big'); f.write(block); crc = zlib.crc32(block, crc)
os.replace('model.tmp', 'model')
print(crc)`, mebibytes))

		Expect(store.List(p.bucket, "")).To(ConsistOf("model"))
		object, err := store.Client.GetObject(ctx, &s3.GetObjectInput{Bucket: &p.bucket, Key: new("model")})
		Expect(err).NotTo(HaveOccurred())
		defer func() { _ = object.Body.Close() }()
		Expect(*object.ETag).To(ContainSubstring("-"), "the copy was not made in parts")
		stored := crc32.NewIEEE()
		Expect(io.Copy(stored, object.Body)).To(BeEquivalentTo(mebibytes << 20))
		Expect(fmt.Sprint(stored.Sum32())).To(Equal(written))
	})
})
