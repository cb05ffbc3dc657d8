package class

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const reservedPrefix = "csi.storage.k8s.io/"

// The standard parameters for the two Secrets that this driver uses.
const (
	ParameterProvisionerSecretName      = reservedPrefix + "provisioner-secret-name"
	ParameterProvisionerSecretNamespace = reservedPrefix + "provisioner-secret-namespace"
	ParameterNodePublishSecretName      = reservedPrefix + "node-publish-secret-name"
	ParameterNodePublishSecretNamespace = reservedPrefix + "node-publish-secret-namespace"
)

// secretKind is the part of a Secret parameter's name that says what the Secret is for.
type secretKind string

const (
	secretDefault           secretKind = ""
	secretProvisioner       secretKind = "provisioner-"
	secretNodePublish       secretKind = "node-publish-"
	secretNodeStage         secretKind = "node-stage-"
	secretNodeExpand        secretKind = "node-expand-"
	secretControllerPublish secretKind = "controller-publish-"
	secretControllerExpand  secretKind = "controller-expand-"
	secretControllerModify  secretKind = "controller-modify-"
)

func secretKinds() []secretKind {
	return []secretKind{
		secretDefault, secretProvisioner, secretNodePublish, secretNodeStage, secretNodeExpand,
		secretControllerPublish, secretControllerExpand, secretControllerModify,
	}
}

// secretTemplate is a pair of parameters. Their keys are stem+"name" and stem+"namespace".
type secretTemplate struct{ stem, name, namespace string }

func (c *Class) parseSecrets(p parameters) error {
	c.secrets = map[secretKind]secretTemplate{}
	for _, kind := range secretKinds() {
		stem := reservedPrefix + string(kind) + "secret-"
		name, hasName := p.take(stem + "name")
		namespace, hasNamespace := p.take(stem + "namespace")
		if hasName != hasNamespace {
			return fmt.Errorf("the parameters %q and %q go together; set both or neither", stem+"name", stem+"namespace")
		}
		if hasName {
			c.secrets[kind] = secretTemplate{stem, name, namespace}
		}
	}
	if fallback, found := c.secrets[secretDefault]; found {
		delete(c.secrets, secretDefault)
		for _, kind := range []secretKind{secretProvisioner, secretNodePublish} {
			if _, found := c.secrets[kind]; !found {
				c.secrets[kind] = fallback
			}
		}
	}
	if c.ExistingBuckets {
		delete(c.secrets, secretProvisioner) // Nothing is made or deleted.
	}
	return nil
}

// secretsFor returns the Secrets that the class names for a claim.
func (c *Class) secretsFor(claim *corev1.PersistentVolumeClaim) (map[secretKind]*corev1.SecretReference, error) {
	references := map[secretKind]*corev1.SecretReference{}
	for _, kind := range secretKinds() {
		template, found := c.secrets[kind]
		if !found {
			continue
		}
		reference, err := template.resolve(kind, claim)
		if err != nil {
			return nil, err
		}
		references[kind] = reference
	}
	return references, nil
}

func (t secretTemplate) resolve(kind secretKind, claim *corev1.PersistentVolumeClaim) (*corev1.SecretReference, error) {
	// A claim's author never chooses the namespace freely, nor by annotation the keys that delete data.
	namespace, err := expand(t.namespace, claim, variableVolume, variableNamespace)
	if err != nil {
		return nil, fmt.Errorf("in the parameter %q, %w", t.stem+"namespace", err)
	}
	if problems := validation.IsDNS1123Label(namespace); len(problems) > 0 {
		return nil, fmt.Errorf("the parameter %q gives %q, which is not a namespace's name: %s", t.stem+"namespace", namespace, problems[0])
	}
	allowed := []string{variableVolume, variableNamespace, variableClaim}
	if kind != secretProvisioner {
		allowed = append(allowed, variableAnnotation)
	}
	name, err := expand(t.name, claim, allowed...)
	if err != nil {
		return nil, fmt.Errorf("in the parameter %q, %w", t.stem+"name", err)
	}
	if problems := validation.IsDNS1123Subdomain(name); len(problems) > 0 {
		return nil, fmt.Errorf("the parameter %q gives %q, which is not a Secret's name: %s", t.stem+"name", name, problems[0])
	}
	return &corev1.SecretReference{Namespace: namespace, Name: name}, nil
}
