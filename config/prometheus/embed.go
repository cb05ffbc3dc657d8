// Package prometheus holds the files for a Prometheus that watches the driver.
package prometheus

import _ "embed"

// Rules is the rule file, which the operator also installs as a PrometheusRule.
//
//go:embed rules.yaml
var Rules string
