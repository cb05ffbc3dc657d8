package class

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The variables of templates.
const (
	variableVolume     = "pv.name"
	variableNamespace  = "pvc.namespace"
	variableClaim      = "pvc.name"
	variableAnnotation = "pvc.annotations['KEY']"
)

// expand replaces each ${variable} in a template. Values are never expanded in turn.
func expand(template string, claim *corev1.PersistentVolumeClaim, allowed ...string) (string, error) {
	var out strings.Builder
	for {
		text, rest, found := strings.Cut(template, "${")
		out.WriteString(text)
		if !found {
			return out.String(), nil
		}
		variable, rest, closed := strings.Cut(rest, "}")
		if !closed {
			return "", errors.New(`a "${" has no closing "}"`)
		}
		value, err := valueOf(variable, claim, allowed)
		if err != nil {
			return "", err
		}
		out.WriteString(value)
		template = rest
	}
}

func valueOf(variable string, claim *corev1.PersistentVolumeClaim, allowed []string) (string, error) {
	kind := variable
	key, opened := strings.CutPrefix(variable, "pvc.annotations['")
	key, closed := strings.CutSuffix(key, "']")
	if opened && closed {
		kind = variableAnnotation
	}
	if !slices.Contains(allowed, kind) {
		return "", fmt.Errorf("${%s} is not one of its variables; use ${%s}", variable, strings.Join(allowed, "}, ${"))
	}
	switch kind {
	case variableVolume:
		return VolumeName(claim.UID), nil
	case variableNamespace:
		return claim.Namespace, nil
	case variableClaim:
		return claim.Name, nil
	}
	if claim.UID == sampleUID {
		return "sample", nil
	}
	if value, found := claim.Annotations[key]; found {
		return value, nil
	}
	return "", fmt.Errorf("the claim has no annotation %q; add it", key)
}
