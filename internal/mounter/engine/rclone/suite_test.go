package rclone

import (
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

func TestRclone(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "Rclone")
}

func configOf(fsGroup *int64, options ...string) engine.Config {
	GinkgoHelper()
	v, err := volume.Parse(v1alpha1.MountSource{Engine: v1alpha1.EngineRclone, FSGroup: fsGroup, MountOptions: options, Attributes: map[string]string{"bucketName": "bucket"}})
	Expect(err).NotTo(HaveOccurred())
	return engine.Config{Volume: v, Region: v.Region, RunDir: "/run", ScratchDir: "/scratch", CacheDir: "/cache", UserAgent: "agent"}
}
