package credentials

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// driverIdentity takes the first source that is configured, in the order of AWS's driver.
func (r *Resolver) driverIdentity(source v1alpha1.MountSource) (protocol.Credentials, error) {
	role, uri := r.Getenv("AWS_ROLE_ARN"), r.Getenv("AWS_CONTAINER_CREDENTIALS_FULL_URI")
	switch {
	case source.S3.CredentialsSecret != "":
		return r.driverSecret(source.S3.CredentialsSecret)
	case role != "":
		token, err := r.token("AWS_WEB_IDENTITY_TOKEN_FILE")
		return protocol.Credentials{
			Description: "the driver's service account as role " + role + " (web identity)",
			WebIdentity: &protocol.WebIdentity{RoleARN: role, Token: token},
		}, err
	case uri != "":
		token, err := r.token("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE")
		return protocol.Credentials{
			Description: "the driver's service account (EKS Pod Identity)",
			Container:   &protocol.Container{URI: uri, Token: token},
		}, err
	}
	return protocol.Credentials{Description: "the node's role", NodeRole: true}, nil
}

func (r *Resolver) driverSecret(name string) (protocol.Credentials, error) {
	data, err := readSecretVolume(filepath.Join(r.SecretsDir, name))
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 {
		return protocol.Credentials{}, fmt.Errorf("the driver's Secret %s, which spec.s3.credentialsSecret names, is missing or empty; create it in the operator's namespace", name)
	}
	var keys *protocol.Keys
	if err == nil {
		keys, err = Keys(data)
	}
	if err != nil {
		return protocol.Credentials{}, fmt.Errorf("the driver's Secret %s cannot be used: %w", name, err)
	}
	return protocol.Credentials{Description: "the driver's Secret " + name, Keys: keys}, nil
}

// token reads the file that an environment variable names.
func (r *Resolver) token(variable string) (string, error) {
	content, err := os.ReadFile(r.Getenv(variable))
	token := strings.TrimSpace(string(content))
	if token == "" {
		return "", fmt.Errorf("the node plugin has no token in %s (%w); check the annotations of its service account and restart it",
			variable, cmp.Or(err, errors.New("the file is empty")))
	}
	return token, nil
}
