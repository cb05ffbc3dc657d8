package mounter

import (
	"slices"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// identityVariables give a pod an identity. EKS's webhook sets the last two for a service account that has a role.
var identityVariables = []string{"AWS_SECRET_ACCESS_KEY", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_CREDENTIALS_FULL_URI"}

// checkLease starts no engine in a pod that holds more than the volume has asked for.
func (s *session) checkLease() error {
	if keys := s.mount.Credentials.Keys; s.volume.Leases() && (keys == nil || keys.Expires.IsZero()) {
		return cannotStart("the node plugin is of a release that ignores the attributes roleArn and scopeCredentials").
			WithFix(problem.Admin, "let its upgrade finish, or correct spec.node.image")
	}
	for _, entry := range s.config.Environ {
		if name, value, _ := strings.Cut(entry, "="); s.volume.ScopeCredentials && value != "" && slices.Contains(identityVariables, name) {
			return cannotStart("the mount pod has an identity of its own in %s, which defeats scopeCredentials", name).
				WithFix(problem.Admin, "mount pods need none, so take the role from their service account, or the variable from spec.mountPods.env")
		}
	}
	return nil
}
