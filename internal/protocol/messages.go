// Package protocol is the conversation between the node plugin and a mounter, over the Unix
// socket in the mount pod. Mount pods outlive node plugins, so fields are only ever added: each
// side ignores what it does not know, and Version changes only when that is not enough.
package protocol

import (
	"strings"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
)

// Version is sent in every message. A peer refuses a version that it does not speak.
const Version = 1

// MaxPause is how long workloads wait for a plugin that does not end a Pause.
const MaxPause = time.Minute

// Request goes from the plugin to the mounter. Beside Version, one field is set.
type Request struct {
	Version int `json:"version"`
	// Mount comes with a FUSE descriptor.
	Mount *Mount `json:"mount,omitempty"`
	// Credentials replace those of the running engine.
	Credentials *Credentials `json:"credentials,omitempty"`
	// Size is the controller's count, for a running engine with enforceSize.
	Size *v1alpha1.MountUsage `json:"size,omitempty"`
	// Ask makes the mounter read its Uploads now and send a State that echoes this number.
	Ask uint64 `json:"ask,omitempty"`
	// Pause makes the engine forget what it has read of the store, and keeps every caller waiting until
	// Resume, or for MaxPause. An older mounter ignores both.
	Pause  bool `json:"pause,omitempty"`
	Resume bool `json:"resume,omitempty"`
	// Release ends the engine at once and makes the mounter exit 0, whatever is unsent. The plugin
	// sends it only when nothing is pending, or when an admin has given the files up.
	Release bool `json:"release,omitempty"`
}

// Mount asks for an engine on the descriptor sent with it. An engine from an earlier Mount is ended first.
type Mount struct {
	// Key is the S3Mount's name. A mounter never serves a second one.
	Key string `json:"key"`
	// Connection names this FUSE connection, and is echoed in State.
	Connection  string               `json:"connection"`
	Source      v1alpha1.MountSource `json:"source"`
	Credentials Credentials          `json:"credentials"`
	// TakesOver announces a Pause.
	TakesOver bool `json:"takesOver,omitempty"`
}

// Credentials are how an engine reaches and signs in to the store.
type Credentials struct {
	// Description names the identity for people, and holds no secret.
	Description string `json:"description"`
	// Warning says how leased keys reach further than the volume has asked. It continues a sentence that starts with the volume's name.
	Warning string `json:"warning,omitempty"`

	// At most one of these four is set. With none, requests are not signed.
	Keys        *Keys        `json:"keys,omitempty"`
	WebIdentity *WebIdentity `json:"webIdentity,omitempty"`
	Container   *Container   `json:"container,omitempty"`
	NodeRole    bool         `json:"nodeRole,omitempty"`

	// Expires is when the token in WebIdentity or Container ends, if known.
	Expires time.Time `json:"expires,omitzero"`
	// CA is PEM to trust as well as the system's roots.
	CA string `json:"ca,omitempty"`
	// Env holds the plugin's region, proxy and metadata settings.
	Env map[string]string `json:"env,omitempty"`
}

// Keys are plain access keys.
type Keys struct {
	ID           string `json:"id"`
	Secret       string `json:"secret"`
	SessionToken string `json:"sessionToken,omitempty"`
	// Expires is set for keys that the plugin has leased from STS. It sends the next ones in time.
	Expires time.Time `json:"expires,omitzero"`
}

// WebIdentity is a token to exchange with STS.
type WebIdentity struct {
	RoleARN string `json:"roleARN"`
	Token   string `json:"token"`
}

// Container is a token to exchange with a container credentials endpoint.
type Container struct {
	URI   string `json:"uri"`
	Token string `json:"token"`
}

// Report goes from the mounter to the plugin. One of its pointers is set.
type Report struct {
	Version int `json:"version"`
	// State is sent first on each connection, and then whenever it changes.
	State *State `json:"state,omitempty"`
	// Notice is news for the workloads' owners.
	Notice *Notice `json:"notice,omitempty"`
	// Usage is for the volume's metrics.
	Usage *Usage `json:"usage,omitempty"`
}

// Phase is where a mounter's engine is in its life.
type Phase string

// The phases.
const (
	// Idle means that this mounter process has had no Mount yet.
	Idle Phase = "Idle"
	// Starting means that the engine has not yet proved that it can list the bucket.
	Starting Phase = "Starting"
	// Serving means that it has, and that it answers on the descriptor or is about to.
	Serving Phase = "Serving"
	// Exited means that it failed to start or ended, and that every copy of the descriptor is closed.
	Exited Phase = "Exited"
)

// State is all that a mounter knows of its engine.
type State struct {
	Connection string `json:"connection,omitempty"`
	Phase      Phase  `json:"phase"`
	// Paused is true while a Pause is in force.
	Paused bool `json:"paused,omitempty"`
	// Exit is set in phase Exited.
	Exit    *Exit   `json:"exit,omitempty"`
	Uploads Uploads `json:"uploads,omitzero"`
	// Recount is set while the mounter waits for a Size that answers it.
	Recount string `json:"recount,omitempty"`
	// OneFile is true while a reader is known to have the only open file, on a volume that is read in turn.
	OneFile bool `json:"oneFile,omitempty"`
}

// Exit says why an engine is not running.
type Exit struct {
	// Cause is one sentence for users: the real reason and the fix for a failed start; the exit
	// code, signal or "OOMKilled" for a crash.
	Cause string `json:"cause"`
	// Fix is the end of Cause, which says what to do. An older mounter does not send it.
	Fix       string   `json:"fix,omitempty"`
	LastLines []string `json:"lastLines,omitempty"`
	// OutOfMemory is true if the kernel killed the engine for lack of memory. Cause then ends in FixOutOfMemory.
	OutOfMemory bool `json:"outOfMemory,omitempty"`
}

// SaysOutOfMemory is for a cause that comes without a field for that, as from an older mounter.
func SaysOutOfMemory(cause string) bool { return strings.Contains(cause, OOMKilled) }

// The cause of an out-of-memory kill has OOMKilled in it, as in a pod's status, since an older plugin looks for that.
const (
	OOMKilled      = "OOMKilled"
	FixOutOfMemory = "raise the attribute mountpointContainerResourcesLimitsMemory, or the limit in spec.mountPods.resources"
)

// LingerAfter is how long after it was first seen closed a file counts as lingering. It is well above the write-back delay.
const LingerAfter = 3 * time.Second

// Uploads describes data on its way to the store. It is read when the plugin asks, and when the engine ends.
type Uploads struct {
	// Pending counts files that the engine has accepted and not stored, beyond the requests that
	// the kernel still waits for.
	Pending int `json:"pending,omitempty"`
	// Lingering counts those that were closed some seconds ago: their upload is slow or failing, or
	// they are changed again before it starts.
	Lingering int `json:"lingering,omitempty"`
	// Names are some of the files in flight, where the engine can tell.
	Names []string `json:"names,omitempty"`
	// Progress changes while the store takes data, and stands still otherwise.
	Progress uint64 `json:"progress,omitempty"`
	// Unknown says why the mounter could not look. Pending and Lingering are then at least 1, for
	// plugins that do not know this field. An older mounter does not answer instead.
	Unknown string `json:"unknown,omitempty"`
	// Asked echoes the Request.Ask for which these figures were read.
	Asked uint64 `json:"asked,omitempty"`
}

// Verdict is whether an engine holds files that it has not stored.
type Verdict string

// The verdicts.
const (
	UploadsNone    Verdict = "none"
	UploadsPending Verdict = "pending"
	UploadsUnknown Verdict = "unknown"
)

// Verdict judges figures that answer an Ask, or that come with the phase Exited. All others prove nothing.
func (u Uploads) Verdict() Verdict {
	switch {
	case u.Unknown != "":
		return UploadsUnknown
	case u.Pending > 0:
		return UploadsPending
	}
	return UploadsNone
}

// NoticeKind is what a Notice is about.
type NoticeKind string

// The kinds of notice.
const (
	// Refused is a file operation that the engine or the store guard refused.
	Refused NoticeKind = "Refused"
	// EmptyPrefix is a static volume whose prefix holds no object.
	EmptyPrefix NoticeKind = "EmptyPrefix"
	// FormerPrefix is a volume that stays on the prefix at which an earlier release stored its files.
	FormerPrefix NoticeKind = "FormerPrefix"
	// UploadFailed is a file that the engine gave up after its close had succeeded.
	UploadFailed NoticeKind = "UploadFailed"
	// CredentialsFailed is a token that could not be exchanged while the engine runs.
	CredentialsFailed NoticeKind = "CredentialsFailed"
	// UnknownVersion is an engine of a release that the driver is not tested with.
	UnknownVersion NoticeKind = "UnknownVersion"
)

// Notice becomes an event on the workloads.
type Notice struct {
	Kind NoticeKind `json:"kind"`
	// Message gives the cause and the fix, and names no file.
	Message string `json:"message"`
	// File is the file concerned. It is shown only where all workloads are of one namespace.
	File string `json:"file,omitempty"`
}
