// Package kubeflags gives a command kubectl's flags for choosing a cluster, a user and a namespace.
package kubeflags

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/version"
)

// Flags are the values of kubectl's flags.
type Flags struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
}

// Add adds --kubeconfig, --context, -n, --as, --server, --request-timeout and the like to flags.
// A command that has its own --namespace defines it first, and keeps it.
func Add(flags *pflag.FlagSet) *Flags {
	f := &Flags{}
	flags.StringVar(&f.kubeconfig, clientcmd.RecommendedConfigPathFlag, "", "Path to the kubeconfig file to use")
	usual := clientcmd.RecommendedConfigOverrideFlags("")
	usual.ClusterOverrideFlags.APIServer.ShortName = "s"
	// A flag without a name is not bound. API servers no longer take passwords.
	usual.AuthOverrideFlags.Username.LongName = ""
	usual.AuthOverrideFlags.Password.LongName = ""
	if flags.Lookup(clientcmd.FlagNamespace) != nil {
		usual.ContextOverrideFlags.Namespace.LongName = ""
	}
	clientcmd.BindOverrideFlags(&f.overrides, flags, usual)
	return f
}

// ClientConfig returns the kubeconfig as the flags and $KUBECONFIG select it. In a pod without
// one, it falls back to the service account.
func (f *Flags) ClientConfig() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &f.overrides)
}

// Config returns how to reach the chosen cluster.
func (f *Flags) Config() (*rest.Config, error) {
	config, err := f.ClientConfig().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured; set KUBECONFIG or pass --kubeconfig")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.UserAgent = names.Binary + "/" + version.Version
	config.QPS, config.Burst = 50, 300 // as kubectl's discovery
	return config, nil
}

// Namespace returns the value of -n, or else the context's namespace, or else "default".
func (f *Flags) Namespace() (string, error) {
	namespace, _, err := f.ClientConfig().Namespace()
	if err != nil {
		return "", fmt.Errorf("reading the kubeconfig: %w", err)
	}
	return namespace, nil
}

// ExplicitNamespace returns the value of -n, or "" if it was not given.
func (f *Flags) ExplicitNamespace() string {
	return f.overrides.Context.Namespace
}
