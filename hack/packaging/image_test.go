package main

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// pinned returns a value from hack/versions.env.
func pinned(name string) string {
	GinkgoHelper()
	match := regexp.MustCompile(`(?m)^` + name + `=(.+)$`).FindStringSubmatch(readFile(testenv.RepoPath("hack", "versions.env")))
	Expect(match).NotTo(BeNil(), name)
	return match[1]
}

var _ = Describe("Images", func() {
	It("have the versions that the tests run", func() {
		language := regexp.MustCompile(`(?m)^go (\d+\.\d+)`).FindStringSubmatch(readFile(testenv.RepoPath("go.mod")))[1]
		Expect(readFile(testenv.RepoPath("Dockerfile"))).To(And(
			ContainSubstring("/rclone:"+pinned("RCLONE_VERSION")+"\n"), ContainSubstring("/debian:"+pinned("DEBIAN_RELEASE")+"-"), ContainSubstring("/golang:"+language+"-")))
		Expect(readFile(testenv.RepoPath("examples", "quickstart", "s3.yaml"))).To(ContainSubstring("/seaweedfs:" + pinned("SEAWEEDFS_VERSION") + "\n"))
	})
})

var _ = Describe("Downloading mount-s3", Ordered, ContinueOnFailure, func() {
	var keyring, trusted, site, url, target string

	gpg := func(args ...string) string {
		GinkgoHelper()
		return mustRun("gpg", append([]string{"--homedir", keyring, "--batch", "--passphrase="}, args...)...)
	}
	// publish lays out a signed release as AWS does, and returns the archive's path.
	publish := func(arch, version, signer string) string {
		GinkgoHelper()
		content, wanted := GinkgoT().TempDir(), pinned("MOUNT_S3_VERSION")
		archive := filepath.Join(site, wanted, arch, "mount-s3-"+wanted+"-"+arch+".tar.gz")
		Expect(files{"VERSION": []byte(version), "bin/mount-s3": []byte(arch)}.write(content)).To(Succeed())
		Expect(os.MkdirAll(filepath.Dir(archive), 0o755)).To(Succeed())
		mustRun("tar", "-czf", archive, "-C", content, ".")
		gpg("--local-user", signer, "--armor", "--detach-sign", archive)
		return archive
	}
	download := func(arch string) error {
		cmd := exec.Command(testenv.RepoPath("hack", "mount-s3.sh"), target, arch)
		cmd.Env = append(os.Environ(), "no_proxy=*", "MOUNT_S3_URL="+url, "MOUNT_S3_KEYS_URL=", "MOUNT_S3_FINGERPRINTS=0000 "+trusted)
		_, err := run(cmd)
		return err
	}
	expectRefusal := func(arch, message string) {
		GinkgoHelper()
		Expect(download(arch)).To(MatchError(ContainSubstring(message)))
		Expect(target).NotTo(BeAnExistingFile())
	}

	BeforeAll(func() {
		keyring = GinkgoT().TempDir()
		DeferCleanup(func() { mustRun("gpgconf", "--homedir", keyring, "--kill", "gpg-agent") })
		gpg("--quick-generate-key", "maker", "ed25519", "sign", "never")
		gpg("--quick-generate-key", "stranger", "ed25519", "sign", "never")
		trusted = regexp.MustCompile(`fpr:+(\w+)`).FindStringSubmatch(gpg("--with-colons", "--fingerprint", "maker"))[1]
	})

	BeforeEach(func() {
		site, target = GinkgoT().TempDir(), filepath.Join(GinkgoT().TempDir(), "release")
		Expect(files{"public_keys/KEYS": []byte(gpg("--armor", "--export"))}.write(site)).To(Succeed())
		url = testenv.StartServer("127.0.0.1", http.FileServer(http.Dir(site))).URL
	})

	DescribeTable("unpacks the release for an architecture", func(arch, awsName string) {
		publish(awsName, pinned("MOUNT_S3_VERSION"), "maker")
		Expect(download(arch)).To(Succeed())
		Expect(readFile(target, "bin", "mount-s3")).To(Equal(awsName))
	}, Entry(nil, "amd64", "x86_64"), Entry(nil, "arm64", "arm64"))

	It("refuses an archive that was changed", func() {
		archive := publish("arm64", pinned("MOUNT_S3_VERSION"), "maker")
		Expect(os.WriteFile(archive, []byte(readFile(archive)+"\x00"), 0o600)).To(Succeed())
		expectRefusal("arm64", "is not valid")
	})

	It("refuses another signer, even one whose key the server lists", func() {
		publish("arm64", pinned("MOUNT_S3_VERSION"), "stranger")
		expectRefusal("arm64", "not one of")
	})

	It("refuses another signed version under the pinned one's name", func() {
		publish("arm64", "1.0.0", "maker")
		expectRefusal("arm64", "holds version 1.0.0")
	})

	It("names what it cannot download", func() {
		expectRefusal("amd64", "cannot download "+url)
		expectRefusal("s390x", "there is no release for s390x")
	})
})
