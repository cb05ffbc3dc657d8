package volume

import (
	"fmt"
	"strings"
	"time"
)

// The attributes that make reading fast.
const (
	AttributeReadAhead   = "readAhead"
	AttributePreload     = "preload"
	AttributeKeepMounted = "keepMounted"
)

const (
	// cachedReadAhead makes up for the new stream that Mountpoint starts at each jump in a mapped file. A longer
	// one would push its own pages out of a container with a small memory limit.
	cachedReadAhead = 32 * mib
	// preloadedReadAhead is for a volume whose files are read whole.
	preloadedReadAhead = 64 * mib
	kernelReadAhead    = 128 << 10
	minReadAhead       = 4 << 10
	maxReadAhead       = 256 * mib
	// largeRequest leaves fewer jumps where several threads touch a mapped file. Mountpoint's work of putting
	// an answer together grows with the square of its size, so a larger one would slow other readers down.
	largeRequest = 4 * mib

	maxKeepMounted = 7 * 24 * time.Hour
)

// ReadQueue is how many read-ahead requests the kernel gives an engine at once, where the read-ahead is set.
// It holds two windows of the longer default, in requests of 1 MiB.
const ReadQueue = 128

// Reading is how a volume is made fast to read.
type Reading struct {
	// ReadAhead is the kernel's, in bytes, or 0 to leave it as it is.
	ReadAhead int64
	// InTurn has the kernel hand the engine one read at a time while a reader has the only open file. Mountpoint
	// serves no more than that for a file, but lets reads that wait overtake each other, and then starts its download again.
	InTurn bool
	// Preload picks the files to read into the cache. It is nil if there are none.
	Preload Patterns
	// KeepMounted is how long a mount stays after its last workload.
	KeepMounted time.Duration
}

// RequestSize is the most that the kernel should ask the engine for at once, or 0 for its usual 1 MiB.
func (r Reading) RequestSize() int64 {
	if r.InTurn && r.ReadAhead > largeRequest {
		return largeRequest
	}
	return 0
}

// EvictionPercent is how much of a node's disk must stay free, by the kubelet's strictest default, or it evicts pods.
const EvictionPercent = 15

// Capacity is how many bytes the cache holds, or 0 if only the node's disk bounds that.
func (c *Cache) Capacity() int64 {
	var size int64
	switch {
	case c.Ephemeral != nil:
		size = c.Ephemeral.Request.Value()
	case c.EmptyDir.SizeLimit != nil:
		size = c.EmptyDir.SizeLimit.Value()
	}
	size = size / 100 * cachePercentOfLimit
	if c.MaxMiB == nil {
		return size
	}
	limit := max(1, min(*c.MaxMiB, 1<<40)*mib)
	if c.Ephemeral != nil {
		return min(limit, size)
	}
	return limit
}

func (p *parser) preload() error {
	v, engine, text := p.volume, Traits(p.volume.Engine), p.attributes[AttributePreload]
	switch {
	case text == "" || strings.EqualFold(text, "false"):
		return nil
	case strings.EqualFold(text, "true"):
		text = anyDepth
	}
	patterns, err := ParsePatterns(text)
	switch {
	case err != nil:
		return fmt.Errorf(`attribute %q cannot be read, as %w; give patterns such as "config.json, **/*.safetensors"`, AttributePreload, err)
	case !engine.CachesBlocks:
		return fmt.Errorf("the %s engine cannot honour attribute %q; remove it, or use the attribute engine: mountpoint", engine.Name, AttributePreload)
	case v.Cache == nil:
		return fmt.Errorf("attribute %q needs a cache to read into; set the attribute %s: emptyDir", AttributePreload, attributeCache)
	case v.Cache.Capacity() == 0 && v.Cache.EmptyDir.Medium != "":
		return fmt.Errorf("attribute %q could fill the node's memory with a cache of no size; set the attribute %q", AttributePreload, attributeCacheSizeLimit)
	case !v.ReadOnly && p.options.Has("allow-overwrite"):
		p.warn("a file cannot be overwritten while attribute %q reads it; make the volume read-only, or match only files that do not change", AttributePreload)
	}
	v.Reading.Preload = patterns
	return nil
}

func (p *parser) readAhead() error {
	v, engine := p.volume, Traits(p.volume.Engine)
	size, err := p.quantity(AttributeReadAhead)
	cached := engine.CachesBlocks && v.Cache != nil
	switch {
	case err != nil:
		return err
	case size == nil && v.Reading.Preload != nil:
		v.Reading.ReadAhead = preloadedReadAhead
	case size == nil && cached:
		v.Reading.ReadAhead = cachedReadAhead
	case size == nil:
		v.Reading.ReadAhead = engine.readAhead
	case size.CmpInt64(minReadAhead) < 0 || size.CmpInt64(maxReadAhead) > 0:
		return fmt.Errorf("attribute %q is %q; give a size from 4Ki to 256Mi, such as 128Ki for the kernel's own", AttributeReadAhead, p.attributes[AttributeReadAhead])
	default:
		if v.Reading.ReadAhead = size.Value(); engine.CachesBlocks && !cached && size.Value() > kernelReadAhead {
			p.warn("attribute %q without a cache makes %s slower at reading several files in order; set the attribute %s: emptyDir", AttributeReadAhead, engine.Program, attributeCache)
		}
	}
	// A preloaded file has no download to lose.
	v.Reading.InTurn = engine.CachesBlocks && v.Reading.ReadAhead > kernelReadAhead && v.Reading.Preload == nil
	return nil
}

func (p *parser) keepMounted() error {
	v, engine, text := p.volume, Traits(p.volume.Engine), p.attributes[AttributeKeepMounted]
	if text == "" || strings.EqualFold(text, "false") {
		return nil
	}
	period, err := parsePeriod(text)
	switch {
	case err != nil || period < 0 || period > maxKeepMounted:
		return fmt.Errorf("attribute %q is %q; give a time of up to 7 days with its unit, such as 90s, 10m, 12h or 2d", AttributeKeepMounted, text)
	case period > 0 && engine.QueuesWrites && !v.ReadOnly:
		return fmt.Errorf("the %s engine cannot honour attribute %q on a writable volume; remove it, make the volume read-only, or use the attribute engine: mountpoint",
			engine.Name, AttributeKeepMounted)
	}
	v.Reading.KeepMounted = period
	return nil
}

var periodWords = strings.NewReplacer(" ", "", "seconds", "s", "second", "s", "sec", "s", "minutes", "m", "minute", "m", "min", "m",
	"hours", "h", "hour", "h", "days", "d", "day", "d")

// parsePeriod is time.ParseDuration that also takes days, and units in words.
func parsePeriod(text string) (time.Duration, error) {
	text = periodWords.Replace(strings.ToLower(text))
	days, inDays := strings.CutSuffix(text, "d")
	if !inDays || len(days) > 3 || !onlyOf(days, ".") || strings.ContainsAny(days, "smh") {
		return time.ParseDuration(text)
	}
	hours, err := time.ParseDuration(days + "h")
	return 24 * hours, err
}

// FormatBytes writes a size for people.
func FormatBytes(size int64) string {
	if size < 1<<10 {
		return fmt.Sprintf("%d B", size)
	}
	value, units := float64(size)/(1<<10), "KMGTPE"
	for ; value >= 1<<10; units = units[1:] {
		value /= 1 << 10
	}
	return fmt.Sprintf("%.1f %ciB", value, units[0])
}
