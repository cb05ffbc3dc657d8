package mounter

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

var _ = Describe("A mount pod that holds more than a lease", func() {
	start := func(v volume.Volume, keys protocol.Keys, environ ...string) error {
		return (&session{volume: &v, config: Config{Environ: environ}, mount: protocol.Mount{Credentials: protocol.Credentials{Keys: &keys}}}).checkLease()
	}
	leased := protocol.Keys{Expires: time.Now()}

	It("is refused if an older plugin has sent the identity itself", func() {
		Expect(start(volume.Volume{RoleARN: "role"}, protocol.Keys{})).To(MatchError(ContainSubstring("ignores the attributes")))
		Expect(start(volume.Volume{RoleARN: "role"}, leased)).To(Succeed())
	})

	It("is refused if its service account or an admin has given it an identity", func() {
		for _, name := range identityVariables {
			Expect(start(volume.Volume{ScopeCredentials: true}, leased, name+"=x")).To(MatchError(ContainSubstring(name)))
			Expect(start(volume.Volume{}, protocol.Keys{}, name+"=x")).To(Succeed())
		}
	})
})
