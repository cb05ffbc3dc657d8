package engine

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

func configOf(engine v1alpha1.Engine, fsGroup *int64, options ...string) Config {
	GinkgoHelper()
	v, err := volume.Parse(v1alpha1.MountSource{Engine: engine, FSGroup: fsGroup, MountOptions: options, Attributes: map[string]string{"bucketName": "bucket"}})
	Expect(err).NotTo(HaveOccurred())
	return Config{Volume: v, Region: v.Region, RunDir: "/run", WriteCacheDir: "/writes", CacheDir: "/cache", UserAgent: "agent"}
}

var _ = Describe("mount-s3's arguments", func() {
	It("have one argument for each option, no --read-only, and the driver's own paths", func() {
		config := configOf(v1alpha1.EngineMountpoint, nil, "ro", "prefix a --b/", "cache /etc", "max-cache-size 5", "future x y", "no-log", "region r", "user-agent-prefix mine")
		Expect(mountpointArguments(config, 1)).To(Equal([]string{
			"--foreground", "--prefix=a --b/", "--region=r", "--user-agent-prefix=agent", "--cache=/cache", "--max-cache-size=5",
			"--allow-root", "--dir-mode=755", "--file-mode=644", "--future=x y", "--", "bucket", "/dev/fd/3",
		}))
	})

	It("have upload requests logged only where there can be uploads", func() {
		Expect(logFilter(configOf(v1alpha1.EngineMountpoint, nil).Volume)).To(ContainSubstring("[put_object]=debug"))
		Expect(logFilter(configOf(v1alpha1.EngineMountpoint, nil, "ro").Volume)).NotTo(ContainSubstring("debug"))
	})

	It("give group 0 its rights without --gid=0", func() {
		config := configOf(v1alpha1.EngineMountpoint, new(int64(0)), "file-mode=640")
		Expect(mountpointAccess(config.Volume.Access, 0)).To(Equal(volume.Options{{Name: "allow-other"}, {Name: "dir-mode", Value: "770"}, {Name: "file-mode", Value: "640"}}))
		Expect(mountpointAccess(config.Volume.Access, 7)).To(Equal(volume.Options{{Name: "allow-other"}, {Name: "dir-mode", Value: "777"}, {Name: "file-mode", Value: "644"}}))
	})
})

var _ = Describe("rclone's arguments", func() {
	It("translate Mountpoint's options", func() {
		config := configOf(v1alpha1.EngineRclone, new(int64(0)), "ro", "prefix=a,b/", "uid=5", "aws-max-attempts=2", "cache", "max-cache-size=50",
			"endpoint-url=https://store", "region=r", "sse=aws:kms", "storage-class=GLACIER_IR", "requester-pays", "write-part-size=16Mi", "no-sign-request")
		args := rcloneArguments(config)
		Expect(args).To(ContainElements("--read-only", "--uid=5", "--gid=0", "--dir-perms=770", "--file-perms=660", "--low-level-retries=2",
			"--cache-dir=/cache", "--vfs-cache-mode=full", "--vfs-cache-max-size=50Mi"))
		Expect(args[len(args)-3:]).To(Equal([]string{"--", "store:bucket/a,b/", "/dev/fd/3"}))
		for _, line := range []string{"provider = Other", "endpoint = https://store", "region = r", "server_side_encryption = aws:kms", "storage_class = GLACIER_IR",
			"requester_pays = true", "chunk_size = 16777216B", "env_auth = false", "no_check_bucket = true"} {
			Expect(rcloneRemote(config)).To(ContainSubstring("\n" + line + "\n"))
		}
	})

	DescribeTable("keep listings as long as Mountpoint would", func(option string, want time.Duration) {
		Expect(listingTTL(configOf(v1alpha1.EngineRclone, nil, "ro", option).Volume)).To(Equal(want))
	},
		Entry(nil, "", time.Second),
		Entry(nil, "metadata-ttl=minimal", time.Second),
		Entry(nil, "cache", time.Minute),
		Entry(nil, "metadata-ttl=300", 5*time.Minute),
		Entry(nil, "metadata-ttl=indefinite", time.Duration(0)),
	)
})
