package volume

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

var _ = DescribeTable("Turning checksums off warns only where it loses empty files", func(engine v1alpha1.Engine, options string, warnings OmegaMatcher) {
	Expect(Parse(v1alpha1.MountSource{
		Engine: engine, Attributes: map[string]string{"bucketName": "bucket"}, MountOptions: []string{"allow-delete", "allow-overwrite", options},
	})).To(HaveField("Warnings", warnings))
},
	Entry(nil, v1alpha1.EngineMountpoint, "upload-checksums=off", ConsistOf(ContainSubstring("loses empty files"))),
	Entry(nil, v1alpha1.EngineMountpoint, "upload-checksums=off,read-only", BeEmpty()),
	Entry(nil, v1alpha1.EngineMountpoint, "upload-checksums=crc32c", BeEmpty()),
	Entry(nil, v1alpha1.EngineS3FS, "upload-checksums=off", BeEmpty()),
)
