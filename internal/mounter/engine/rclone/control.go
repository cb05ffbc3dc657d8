package rclone

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path"
	"strconv"
	"strings"
	"time"
)

// control calls rclone's remote control API on a Unix socket.
type control struct {
	client *http.Client
	// fs is rclone's name for the volume.
	fs string
}

func socketClient(socket string) *http.Client {
	return &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return (&net.Dialer{}).DialContext(ctx, "unix", socket)
		},
	}}
}

func (c *control) close() { c.client.CloseIdleConnections() }

func call[Reply any](ctx context.Context, c *control, method string, parameters url.Values) (Reply, error) {
	var reply Reply
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://rclone/"+method, strings.NewReader(parameters.Encode()))
	if err != nil {
		return reply, err
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := c.client.Do(request)
	if err != nil {
		return reply, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return reply, fmt.Errorf("rclone answered %s with %s", method, response.Status)
	}
	err = json.NewDecoder(response.Body).Decode(&reply)
	return reply, err
}

// expire marks listings stale. Forgetting a file does that to its directory and drops nothing.
func (c *control) expire(ctx context.Context, dirs []string) error {
	parameters := url.Values{}
	for i, dir := range dirs {
		parameters.Set("file"+strconv.Itoa(i), path.Join(dir, "any"))
	}
	_, err := call[struct{}](ctx, c, "vfs/forget", parameters)
	return err
}

// refresh lists a directory again now. Its entries keep their inodes.
func (c *control) refresh(ctx context.Context, dir string) error {
	parameters := url.Values{}
	if dir != "." {
		parameters.Set("dir", dir)
	}
	_, err := call[struct{}](ctx, c, "vfs/refresh", parameters)
	return err
}

// listIfStale lists a directory as a look-up in it would, or waits for a listing that is under way.
func (c *control) listIfStale(ctx context.Context, dir string) error {
	absent := path.Join(dir, "no such directory\x00")
	reply, err := call[struct {
		Result map[string]string `json:"result"`
	}](ctx, c, "vfs/refresh", url.Values{"dir": {absent}})
	if result := reply.Result[absent]; err == nil && result != os.ErrNotExist.Error() {
		return fmt.Errorf("rclone cannot list the directory: %s", result)
	}
	return err
}

// mayBeStored is false only if the store says that it has no such object.
func (c *control) mayBeStored(ctx context.Context, file string) bool {
	reply, err := call[struct {
		Item *struct{} `json:"item"`
	}](ctx, c, "operations/stat", url.Values{"fs": {c.fs}, "remote": {file}, "opt": {`{"filesOnly": true}`}})
	return err != nil || reply.Item != nil
}

// serveFiles starts a WebDAV server on a Unix socket, which shares the mount's files and cache.
func (c *control) serveFiles(ctx context.Context, socket string) error {
	_, err := call[struct{}](ctx, c, "serve/start", url.Values{"type": {"webdav"}, "fs": {c.fs}, "addr": {"unix://" + socket}})
	return err
}

func (c *control) stopServingFiles(ctx context.Context) error {
	_, err := call[struct{}](ctx, c, "serve/stopall", nil)
	return err
}

// renewClient sets no option, for which rclone still makes a new S3 client. Requests that are under way keep the old one.
func (c *control) renewClient(ctx context.Context) error {
	_, err := call[struct{}](ctx, c, "backend/command", url.Values{"fs": {c.fs}, "command": {"set"}})
	return err
}

func (c *control) endTrace(ctx context.Context) error {
	_, err := call[struct{}](ctx, c, "options/set", url.Values{"main": {`{"LogLevel": "NOTICE"}`}})
	return err
}

type queuedUpload struct {
	Name string `json:"name"`
	ID   int64  `json:"id"`
	// Expiry is the number of seconds until the next try.
	Expiry    float64 `json:"expiry"`
	Uploading bool    `json:"uploading"`
}

func (u queuedUpload) dueIn() time.Duration { return time.Duration(u.Expiry * float64(time.Second)) }

func (c *control) queue(ctx context.Context) ([]queuedUpload, error) {
	reply, err := call[struct {
		Queue []queuedUpload `json:"queue"`
	}](ctx, c, "vfs/queue", nil)
	return reply.Queue, err
}

func (c *control) retryIn(ctx context.Context, id int64, wait time.Duration) error {
	_, err := call[struct{}](ctx, c, "vfs/queue-set-expiry",
		url.Values{"id": {strconv.FormatInt(id, 10)}, "expiry": {strconv.FormatFloat(wait.Seconds(), 'f', 3, 64)}})
	return err
}

type transferStats struct {
	Transferring []transfer `json:"transferring"`
}

type transfer struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
}

func (c *control) stats(ctx context.Context) (transferStats, error) {
	return call[transferStats](ctx, c, "core/stats", nil)
}

func (c *control) version(ctx context.Context) (string, error) {
	reply, err := call[struct {
		Version string `json:"version"`
	}](ctx, c, "core/version", nil)
	return strings.TrimPrefix(reply.Version, "v"), err
}
