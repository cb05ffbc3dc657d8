// Package data is what the workload program and the tests that run it agree on.
package data

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"path"
	"strings"
	"time"
)

// Content returns the bytes that the workload writes to a file. They depend on its base name alone.
func Content(name string, size int64) io.Reader {
	return io.LimitReader(rand.NewChaCha8(sha256.Sum256([]byte(path.Base(name)))), size)
}

// Sum returns the SHA-256 of all that r holds, as sha256sum prints it.
func Sum(r io.Reader) (string, error) {
	hash := sha256.New()
	if _, err := io.Copy(hash, r); err != nil {
		return "", err
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

// Check returns nil if got is what the workload writes to a file of that name and size.
func Check(name string, size int64, got []byte) error {
	if int64(len(got)) != size {
		return fmt.Errorf("%s has %d bytes, not %d", name, len(got), size)
	}
	want := make([]byte, size)
	if _, err := io.ReadFull(Content(name, size), want); err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return fmt.Errorf("%s has the right size and the wrong content", name)
	}
	return nil
}

// Ack is a line of a writer's log: the file was written and closed without an error.
type Ack struct {
	// Name is relative to the directory that the writer was given.
	Name string `json:"ack"`
	Size int64  `json:"size"`
	// Synced is true if fsync succeeded too.
	Synced bool `json:"synced,omitempty"`
}

// ParseAcks returns the Acks among the lines of a log.
func ParseAcks(log string) []Ack {
	var acks []Ack
	for line := range strings.Lines(log) {
		var ack Ack
		if json.Unmarshal([]byte(line), &ack) == nil && ack.Name != "" {
			acks = append(acks, ack)
		}
	}
	return acks
}

// StatsFile is where a workload that loops keeps its Stats, inside its container.
const StatsFile = "/tmp/stats.json"

// Stats counts the attempts of a workload that loops.
type Stats struct {
	Good      int    `json:"good"`
	Errors    int    `json:"errors"`
	LastError string `json:"lastError,omitempty"`
	// LastGood is the end of the last good attempt.
	LastGood time.Time `json:"lastGood"`
	// Recovered is the end of the latest good attempt that followed a failed one.
	Recovered time.Time `json:"recovered"`
	// LongestGap is the longest time between two good attempts.
	LongestGap time.Duration `json:"longestGap"`
}
