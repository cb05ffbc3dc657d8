package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/mountpoint-operator/mountpoint-operator/internal/cmd/kubeflags"
)

const completionTimeout = 5 * time.Second

func completeFlag(cmd *cobra.Command, name string, complete cobra.CompletionFunc) {
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(name, complete)) // it fails only for a flag that is not defined
}

func completeKubeFlags(cmd *cobra.Command, flags *kubeflags.Flags) {
	completeFlag(cmd, "namespace", completeNames(flags, "Namespace"))
	completeFlag(cmd, "context", func(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		config, _ := flags.ClientConfig().RawConfig()
		return matching(slices.Sorted(maps.Keys(config.Contexts)), "", typed), cobra.ShellCompDirectiveNoFileComp
	})
}

func completeNames(flags *kubeflags.Flags, kind string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		return matching(objectNames(cmd.Context(), flags, kind), "", typed), cobra.ShellCompDirectiveNoFileComp
	}
}

// completeTarget offers KIND/NAME for the given kinds.
func completeTarget(flags *kubeflags.Flags, kinds ...string) cobra.CompletionFunc {
	apiKinds := map[string]string{kindPod: "Pod", kindClaim: "PersistentVolumeClaim"}
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		var offers []string
		for _, kind := range kinds {
			switch {
			case len(args) == 0:
				offers = append(offers, matching(objectNames(cmd.Context(), flags, apiKinds[kind]), kind+"/", typed)...)
			case len(args) == 1 && args[0] == kind:
				offers = matching(objectNames(cmd.Context(), flags, apiKinds[kind]), "", typed)
			}
		}
		return offers, cobra.ShellCompDirectiveNoFileComp
	}
}

func matching(names []string, prefix, typed string) []string {
	var offers []string
	for _, name := range names {
		if strings.HasPrefix(prefix+name, typed) {
			offers = append(offers, prefix+name)
		}
	}
	return offers
}

// objectNames returns nothing on failure, as a shell has no place for an error.
func objectNames(ctx context.Context, flags *kubeflags.Flags, kind string) []string {
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	v, err := connect(flags)
	if err != nil {
		return nil
	}
	namespace, _ := flags.Namespace()
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind + "List"))
	if v.List(ctx, &list, client.InNamespace(namespace)) != nil {
		return nil
	}
	names := make([]string, len(list.Items))
	for i, item := range list.Items {
		names[i] = item.Name
	}
	return names
}
