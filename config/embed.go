// Package config embeds the manifests that install the operator.
package config

import "embed"

// Files holds what config/default lists.
//
//go:embed crd/bases rbac manager
var Files embed.FS
