package volume

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// EngineTraits is what the rest of the system needs to know of an engine. Code asks for a trait,
// and never compares an engine's name.
type EngineTraits struct {
	Name v1alpha1.Engine
	// Program is the executable, which is found on PATH.
	Program string
	// QueuesWrites is true when close is not durable. Unsent files then wait on the mount pod's
	// disk, where they survive the engine, and the next engine in that pod sends them.
	QueuesWrites bool
	// KeepsFilesOnDisk is true when an open file is kept whole on disk, whatever the cache's limit.
	KeepsFilesOnDisk bool
	// NeedsGuard is true when the engine sends requests that only Amazon S3 carries out safely.
	NeedsGuard bool
	// HoldsNoKeys is true when the guard signs each of the engine's requests. Such an engine mounts blindly.
	HoldsNoKeys bool
	// StoresDirectories is true when a new directory is in the store as soon as it is made.
	StoresDirectories bool
	// MountsBlindly is true when the engine mounts even a bucket that it cannot list.
	MountsBlindly bool
	// CachesBlocks is true when the volume's cache takes each block that the engine streams, and lasts as long as
	// the engine. Such an engine honours preload, and gets a long read-ahead when it has a cache.
	CachesBlocks bool

	// readAhead is the kernel's default for the engine, or 0 to leave that as it is.
	readAhead int64
	// honours lists the mount options that the engine translates, each as a name or as name=value.
	// It is nil for the engine whose own options they are.
	honours []string
	// asksStoreToRename is true when the engine sends RenameObject, and has no other way to rename.
	asksStoreToRename bool
	// ignoresChmod is true when a chmod or chown succeeds without effect, and the engine answers access(2) by itself.
	ignoresChmod bool
	// filtersUsers is true when, without allow-other, the engine itself turns away even the files' owner.
	filtersUsers bool
	// refusesRoot is true when the options uid and gid cannot be 0.
	refusesRoot bool
	// check refuses a volume that the engine cannot mount for another reason. It may be nil.
	check func(*parser) error
}

// engines has the default first.
var engines = []EngineTraits{
	{Name: v1alpha1.EngineMountpoint, Program: "mount-s3", NeedsGuard: true, CachesBlocks: true, refusesRoot: true, filtersUsers: true, asksStoreToRename: true, check: checkMountpoint},
	{Name: v1alpha1.EngineS3FS, Program: "s3fs", KeepsFilesOnDisk: true, HoldsNoKeys: true, StoresDirectories: true, MountsBlindly: true, readAhead: mib, honours: s3fsOptions, check: checkS3FS},
	{Name: v1alpha1.EngineRclone, Program: "rclone", QueuesWrites: true, KeepsFilesOnDisk: true, MountsBlindly: true, ignoresChmod: true, honours: rcloneOptions, check: checkTranslated},
}

// Engines returns every engine, the default first.
func Engines() []EngineTraits { return slices.Clone(engines) }

// Traits describes an engine. An empty or unknown name stands for the default.
func Traits(engine v1alpha1.Engine) EngineTraits {
	return engines[max(0, slices.IndexFunc(engines, func(e EngineTraits) bool { return e.Name == engine }))]
}

// Honours reports whether a volume of this engine may have the mount option.
func (e EngineTraits) Honours(option Option) bool {
	return e.honours == nil || slices.Contains(e.honours, option.Name) || slices.Contains(e.honours, option.Name+"="+option.Value)
}

func (p *parser) engine() error {
	var choices []string
	for _, engine := range engines {
		choices = append(choices, string(engine.Name))
	}
	name, err := p.choice(AttributeEngine, choices...)
	p.volume.Engine = cmp.Or(v1alpha1.Engine(name), p.source.Engine, engines[0].Name)
	return err
}

// checkEngine judges the options that are left for the engine itself.
func (p *parser) checkEngine() error {
	v, engine := p.volume, Traits(p.volume.Engine)
	for _, option := range p.options {
		switch _, known := lookUp(option.Name); {
		case !known && engine.Honours(option):
			p.warn("unknown mount option %q is passed to %s, which may refuse it%s", option.Name, engine.Program, nearestOption(option.Name))
		case !known:
			return fmt.Errorf("unknown mount option %q: the %s engine takes only options that it can translate; remove it%s",
				option.Name, engine.Name, nearestOption(option.Name))
		case !engine.Honours(option):
			return fmt.Errorf("the %s engine cannot honour mount option %q; remove it, or use the attribute engine: mountpoint", engine.Name, option.Name)
		}
	}
	// Only in memory is an emptyDir's limit the size of its file system. That is of no use to an engine that keeps what it has read.
	if _, own := v.Cache.HowToEnlarge(); engine.KeepsFilesOnDisk && v.Cache != nil && v.Cache.EmptyDir != nil && v.Cache.EmptyDir.SizeLimit != nil && (!own || engine.QueuesWrites) {
		p.warn("the cache is not used: %s keeps whole open files, so it could pass %q and get its pod evicted; use %s: ephemeral, or remove the limit",
			engine.Program, attributeCacheSizeLimit, attributeCache)
		v.Cache = nil
	}
	if engine.QueuesWrites && !v.ReadOnly && v.Cache != nil && v.Cache.EmptyDir != nil && v.Cache.EmptyDir.Medium == corev1.StorageMediumMemory {
		p.warn("the cache is not used: %s keeps unsent files there, which a reboot would erase from memory; remove %q", engine.Program, attributeCacheMedium)
		v.Cache = nil
	}
	if engine.check == nil {
		return nil
	}
	return engine.check(p)
}

var rcloneOptions = []string{
	"prefix", "region", "endpoint-url", "force-path-style", "transfer-acceleration", "dual-stack", "requester-pays", "no-sign-request",
	"bucket-type", "storage-class", "sse", "sse-kms-key-id", "upload-checksums=off", "infer-content-type",
	"read-only", "allow-delete", "allow-overwrite", "incremental-upload", "allow-other", "allow-root", "uid", "gid", "dir-mode", "file-mode",
	"metadata-ttl", "aws-max-attempts", "part-size", "read-part-size", "write-part-size", "cache", "max-cache-size",
	"debug", "no-log", "log-directory", "user-agent-prefix", "auto-unmount",
}

var s3fsOptions = []string{
	"prefix", "region", "endpoint-url", "force-path-style", "transfer-acceleration", "dual-stack", "requester-pays", "no-sign-request",
	"bucket-type=general-purpose", "storage-class", "expected-bucket-owner", "sse", "sse-kms-key-id", "upload-checksums=off", "infer-content-type",
	"read-only", "allow-delete", "allow-overwrite", "incremental-upload", "allow-other", "allow-root", "uid", "gid", "dir-mode", "file-mode",
	"metadata-ttl", "aws-max-attempts", "part-size", "write-part-size", "cache",
	"debug", "no-log", "log-directory", "user-agent-prefix", "auto-unmount",
}

func checkS3FS(p *parser) error {
	v := p.volume
	switch guarded, _ := p.boolean(AttributeStoreGuard, true); {
	case !guarded:
		return fmt.Errorf("the s3fs engine cannot do without the store guard, which signs its requests; remove the attribute %q", AttributeStoreGuard)
	case v.DirectoryBucket():
		return errors.New("the s3fs engine cannot mount a directory bucket; use the attribute engine: mountpoint")
	case v.Cache != nil && v.Cache.EmptyDir != nil && v.Cache.EmptyDir.Medium == corev1.StorageMediumMemory && (v.Cache.EmptyDir.SizeLimit == nil || v.Cache.EmptyDir.SizeLimit.IsZero()):
		return fmt.Errorf("the s3fs engine keeps whole open files in its cache, which could fill the node's memory; set the attribute %q", attributeCacheSizeLimit)
	}
	return checkTranslated(p)
}

// checkTranslated has the limits of the engines that take paths, and know no rights but to read and to write.
func checkTranslated(p *parser) error {
	v := p.volume
	missing := slices.DeleteFunc([]string{"allow-delete", "allow-overwrite"}, p.options.Has)
	switch {
	case !v.ReadOnly && len(missing) > 0:
		return fmt.Errorf("the %s engine cannot withhold a right from a writable volume; add %s to the mount options, set the attribute %s: \"true\" to let any uid write, make the volume read-only, or use the attribute engine: mountpoint",
			v.Engine, strings.Join(missing, " and "), AttributeDefaultMountOptions)
	case IsARN(v.Bucket):
		return fmt.Errorf("the %s engine cannot mount an ARN; give the access point's alias, or use the attribute engine: mountpoint", v.Engine)
	case v.Prefix != "" && path.Clean("/"+v.Prefix)+"/" != "/"+v.Prefix:
		return fmt.Errorf(`the %s engine cannot mount prefix %q, which has an empty, "." or ".." part; correct it%s, or use the attribute engine: mountpoint`, v.Engine, v.Prefix, staysPut)
	}
	return nil
}
