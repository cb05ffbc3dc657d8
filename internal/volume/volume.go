// Package volume turns a volume's attributes and mount options, as people write them, into
// checked values. It does no I/O, so the webhook, the controller and the mounter all reach the
// same verdict.
package volume

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
)

// Volume is a checked volume, with the cluster's defaults filled in.
type Volume struct {
	// Bucket is a name, an alias or an ARN, never a URI.
	Bucket string
	// Prefix is empty or ends in a slash.
	Prefix   string
	ReadOnly bool
	Engine   v1alpha1.Engine
	// FormerPrefix is what an earlier release made of the option prefix, where that differs from Prefix.
	// If objects are there, they are the volume's.
	FormerPrefix string

	// Endpoint is empty for AWS's own.
	Endpoint  string
	Region    string
	PathStyle bool
	// StoreGuard is true when the engine's requests must pass through the store guard.
	StoreGuard bool
	// RenameByCopy is true when the store guard carries out the engine's renames.
	RenameByCopy bool
	// CountUsage is nil when the volume does not say whether it is counted.
	CountUsage *bool
	// EnforceSize is true when writes are refused while the volume holds more than its capacity.
	EnforceSize bool
	// HTTPSProxy and NoProxy replace the cluster's proxy settings when they are set.
	HTTPSProxy string
	NoProxy    string
	// MaxAttempts is how often a request is tried, or 0 for the engine's default.
	MaxAttempts int

	// PodIdentity is true when the volume signs in as its workloads' service account.
	PodIdentity bool
	// DriverIdentity is true when the volume asks for the driver's identity in so many words.
	DriverIdentity bool
	// Anonymous is true when requests are not signed.
	Anonymous   bool
	STSRegion   string
	STSEndpoint string
	// RoleARN is a role that the identity assumes, or empty.
	RoleARN string
	// ScopeCredentials is true when the mount pod's keys are to reach only this volume.
	ScopeCredentials bool

	// Team is the namespace whose claim named the bucket, or empty if an admin did. Only its identity may reach the bucket.
	Team string

	Access Access
	// Quiet keeps the engine's log out of the mount pod's.
	Quiet bool
	// Options are the mount options that no field stands for, sorted by name.
	Options Options

	// Cache is nil when the volume has none.
	Cache   *Cache
	Reading Reading
	// Resources and ServiceAccountName are the volume's own wishes for its mount pod.
	Resources          corev1.ResourceRequirements
	ServiceAccountName string

	// Warnings describe what is doubtful but can be mounted.
	Warnings []string
	// Mistakes are the warnings for which a new volume is refused. One that exists may hold data, so it is mounted as it is.
	Mistakes []string
}

// Parse checks a volume. Its error is a problem.Problem.
func Parse(source v1alpha1.MountSource) (*Volume, error) {
	p := &parser{source: source, volume: &Volume{}}
	for _, step := range []func() error{
		p.readAttributes, p.readOptions, p.checkInline, p.checkConflicts, p.checkFreeText,
		p.engine, p.location, p.endpoint, p.proxy, p.identity, p.access, p.cache, p.mountPod,
		p.housekeeping, p.renameByCopy, p.countUsage, p.checkEnforceSize, p.storeGuard, p.checkEngine, p.checksums,
		p.preload, p.readAhead, p.keepMounted,
		p.lease, p.team, p.checkInlineRegions,
	} {
		if err := step(); err != nil {
			// A step's error gives the cause, a semicolon and the fix.
			return nil, problem.Read(names.ReasonInvalidVolume, err.Error(), "")
		}
	}
	p.volume.Options = p.options
	return p.volume, nil
}

// parser holds what has been read so far. Each step takes the options that it understands.
type parser struct {
	source     v1alpha1.MountSource
	attributes map[string]string
	options    Options
	volume     *Volume
	// missingDefaults are the default options of which the volume says nothing.
	missingDefaults Options
}

func (p *parser) warn(format string, args ...any) {
	p.volume.Warnings = append(p.volume.Warnings, fmt.Sprintf(format, args...))
}

func (p *parser) mistake(format string, args ...any) {
	p.warn(format, args...)
	p.volume.Mistakes = append(p.volume.Mistakes, fmt.Sprintf(format, args...))
}

// CheckNew returns the first mistake for which a volume, or a class that would make it, is not to be created.
func (v *Volume) CheckNew() error {
	if len(v.Mistakes) == 0 {
		return nil
	}
	return problem.Read(names.ReasonInvalidVolume, v.Mistakes[0], "")
}

// housekeeping takes the options that concern the engine's process and not the volume.
func (p *parser) housekeeping() error {
	p.volume.Quiet = p.options.takeFlag("no-log")
	p.volume.ReadOnly = p.options.takeFlag("read-only") || p.source.ReadOnly
	if attempts, ok := p.options.takeNumber("aws-max-attempts", 10); ok {
		p.volume.MaxAttempts = int(attempts)
	}
	if _, ok := p.options.take("log-directory"); ok {
		p.warn(`mount option "log-directory" is ignored: the engine's log is the mount pod's log; remove the option`)
	}
	if _, ok := p.options.take("user-agent-prefix"); ok {
		p.warn(`mount option "user-agent-prefix" is ignored: the driver sets its own; remove the option`)
	}
	if p.options.takeFlag("auto-unmount") {
		p.warn(`mount option "auto-unmount" is ignored: the driver unmounts the volume; remove the option`)
	}
	return nil
}
