// Package credentials decides, in the node plugin, as whom a mount signs in. It reads files and
// the environment, and leaves every exchange over the network to package access.
package credentials

import (
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// TokensKey is where the kubelet puts a workload's tokens, among the secrets or in the volume context.
const TokensKey = "csi.storage.k8s.io/serviceAccount.tokens"

const podIdentityAgent = "http://169.254.170.23/v1/credentials"

// passedEnv are the plugin's settings that hold for its mounts too.
var passedEnv = []string{
	"AWS_REGION", "AWS_DEFAULT_REGION", names.EnvHomeRegion,
	"AWS_EC2_METADATA_DISABLED", "AWS_EC2_METADATA_SERVICE_ENDPOINT",
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
}

// Request is what the kubelet sent with NodePublishVolume.
type Request struct {
	Secrets       map[string]string
	VolumeContext map[string]string
}

// Resolver finds credentials. It remembers nothing, so each call sees rotated files.
type Resolver struct {
	SecretsDir    string
	CAFile        string
	TrustedCAFile string
	Getenv        func(string) string
}

// NewResolver returns a Resolver for the node plugin's pod.
func NewResolver() *Resolver {
	return &Resolver{SecretsDir: names.SecretsDir, CAFile: names.CAFile, TrustedCAFile: names.TrustedCAFile, Getenv: os.Getenv}
}

// Resolve returns a mount's credentials. It never falls back from a source that the user named.
func (r *Resolver) Resolve(source v1alpha1.MountSource, request Request) (protocol.Credentials, error) {
	vol, err := volume.Parse(source)
	if err != nil {
		return protocol.Credentials{}, err
	}
	result, err := r.identity(source, vol, request)
	if err != nil {
		return protocol.Credentials{}, err
	}
	if result.CA, err = r.authorities(source, request); err != nil {
		return protocol.Credentials{}, err
	}
	for _, name := range passedEnv {
		if value := r.Getenv(name); value != "" {
			if result.Env == nil {
				result.Env = map[string]string{}
			}
			result.Env[name] = value
		}
	}
	return result, nil
}

func (r *Resolver) identity(source v1alpha1.MountSource, vol *volume.Volume, request Request) (protocol.Credentials, error) {
	switch {
	case vol.Anonymous:
		return protocol.Credentials{Description: "anonymous (no-sign-request)"}, nil
	case vol.PodIdentity:
		return podIdentity(source, request)
	case source.SecretRef == nil:
		return r.driverIdentity(source)
	}
	data := map[string][]byte{}
	for key, value := range request.Secrets {
		if key != TokensKey {
			data[key] = []byte(value)
		}
	}
	description := "Secret " + source.SecretRef.Namespace + "/" + source.SecretRef.Name
	keys, err := Keys(data)
	switch onlyCA := errors.Is(err, ErrNoKeys) && len(data) == 1 && len(data[CAKey]) > 0; {
	case onlyCA && vol.DriverIdentity:
		return r.driverIdentity(source)
	case onlyCA && !source.Inline && vol.Team == "":
		return protocol.Credentials{}, fmt.Errorf("%s cannot be used: %w, or set the attribute authenticationSource: driver", description, err)
	case err != nil:
		return protocol.Credentials{}, fmt.Errorf("%s cannot be used: %w", description, err)
	}
	return protocol.Credentials{Description: description, Keys: keys}, nil
}

type workloadToken struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expirationTimestamp"`
}

func podIdentity(source v1alpha1.MountSource, request Request) (protocol.Credentials, error) {
	pod := source.PodIdentity
	if pod == nil {
		return protocol.Credentials{}, errors.New("the volume asks for its pod's identity, but the mount names no service account; recreate the pod")
	}
	audience := names.AudiencePodIdentity
	if pod.RoleARN != "" {
		audience = names.AudienceSTS
	}
	text, ok := request.Secrets[TokensKey]
	if !ok {
		text = request.VolumeContext[TokensKey]
	}
	account := "service account " + pod.Namespace + "/" + pod.ServiceAccountName
	var tokens map[string]workloadToken
	if json.Unmarshal([]byte(text), &tokens) != nil || tokens[audience].Token == "" {
		return protocol.Credentials{}, fmt.Errorf("the kubelet sent no token of %s for audience %s; check the CSIDriver's tokenRequests", account, audience)
	}
	token := tokens[audience]
	if pod.RoleARN != "" {
		return protocol.Credentials{
			Description: account + " as role " + pod.RoleARN + " (web identity)",
			WebIdentity: &protocol.WebIdentity{RoleARN: pod.RoleARN, Token: token.Token},
			Expires:     token.Expires,
		}, nil
	}
	uri := source.S3.ContainerCredentialsURI
	if uri == "" {
		uri = podIdentityAgent
	}
	return protocol.Credentials{
		Description: account + " (EKS Pod Identity)",
		Container:   &protocol.Container{URI: uri, Token: token.Token},
		Expires:     token.Expires,
	}, nil
}

// authorities joins the cluster's and the volume's private CAs.
func (r *Resolver) authorities(source v1alpha1.MountSource, request Request) (string, error) {
	var bundle []string
	if trusted, err := os.ReadFile(r.TrustedCAFile); err == nil {
		bundle = append(bundle, string(trusted))
	}
	if ref := source.S3.CABundle; ref != nil {
		pem, err := os.ReadFile(r.CAFile)
		if err != nil || !x509.NewCertPool().AppendCertsFromPEM(pem) {
			return "", fmt.Errorf("ConfigMap %s, which spec.s3.caBundle names, is missing or has no PEM certificate under the key %s; create or correct it in the operator's namespace", ref.Name, ref.Key)
		}
		bundle = append(bundle, string(pem))
	}
	if pem := request.Secrets[CAKey]; source.SecretRef != nil && strings.TrimSpace(pem) != "" {
		if !x509.NewCertPool().AppendCertsFromPEM([]byte(pem)) {
			return "", fmt.Errorf("the entry %s of Secret %s/%s has no PEM certificate; correct or remove it", CAKey, source.SecretRef.Namespace, source.SecretRef.Name)
		}
		bundle = append(bundle, pem)
	}
	return strings.Join(bundle, "\n"), nil
}

// readSecretVolume reads one version of a Secret, though the kubelet may be swapping in the next.
func readSecretVolume(dir string) (map[string][]byte, error) {
	for {
		version, _ := os.Readlink(filepath.Join(dir, "..data"))
		data, err := readFiles(filepath.Join(dir, version))
		if now, _ := os.Readlink(filepath.Join(dir, "..data")); now == version {
			return data, err
		}
	}
}

func readFiles(dir string) (map[string][]byte, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	data := map[string][]byte{}
	for _, entry := range entries {
		if data[entry.Name()], err = os.ReadFile(filepath.Join(dir, entry.Name())); err != nil {
			return nil, err
		}
	}
	return data, nil
}
