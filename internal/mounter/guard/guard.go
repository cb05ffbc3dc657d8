// Package guard keeps Mountpoint's renames and appends from a store that is not Amazon S3. Some
// stores take either for a plain PUT and answer 200, which empties or shortens the object.
//
// The guard is the engine's HTTP proxy on loopback. It answers those two requests with 501, and
// passes all others, unchanged, to one endpoint. Each of the engine's connections has one of its
// own to the store, from which the answers are copied unparsed. So the engine sees the store as it
// would without the guard, and a request costs a fraction of what it does in a reverse proxy. On the
// way it counts what the store takes of uploads.
//
// The exceptions are the steps of a multipart upload that some stores get wrong; see adapt.
//
// With Config.Renames it carries out a rename itself, as a copy and a delete, on Amazon S3 too.
// With Config.Size it refuses new files while the volume is full.
package guard

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/mountpoint-operator/mountpoint-operator/internal/rawio"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

const (
	proxyUser = "engine"
	// acceptPause follows an error such as a lack of descriptors.
	acceptPause = 50 * time.Millisecond
)

// Operation is a request that the guard refuses.
type Operation string

// The refused operations.
const (
	Rename Operation = "rename"
	Append Operation = "append"
)

// Network is the way to the store.
type Network interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
	// Proxy returns the proxy for an address, or nil.
	Proxy(*url.URL) (*url.URL, error)
	// TLS verifies the store and the proxy. It is asked for each connection, since CAs can change.
	TLS() *tls.Config
}

// Config describes a guard.
type Config struct {
	// Endpoint is the store. Its subdomains, which are buckets, count as the store too.
	Endpoint *url.URL
	// AllOfAmazon makes each of Amazon S3's hosts the store. The engine picks one by the bucket and its region.
	AllOfAmazon bool
	Network     Network
	// Keys are the volume's current ones. They sign the requests that the guard has changed.
	Keys aws.CredentialsProvider
	// ObjectHeaders go with an object that the guard stores for the engine.
	ObjectHeaders http.Header
	// DropsChecksums is called once, when the store turns out not to take the engine's checksums.
	DropsChecksums func()
	// Renames is nil for a guard that refuses them.
	Renames *Renames
	// Size is nil without enforceSize.
	Size *Size
	// PassesAll is for a volume that needs the guard only as its way through a proxy.
	PassesAll bool
	// Refused is called for each request that was answered with 501.
	Refused func(Operation)
	// Failed is called when the store could not be reached, or left a request unanswered.
	Failed func(error)
}

// Guard is a running proxy.
type Guard struct {
	config    Config
	password  string
	authority *authority
	listener  net.Listener
	dropAll   context.CancelFunc
	meter     meter
	// trailers is trailersUntried, trailersWork or trailersFail.
	trailers atomic.Int32
	// renamer is nil without Config.Renames.
	renamer *renamer
}

// Start listens on a free loopback port.
func Start(config Config) (*Guard, error) {
	ca, err := newAuthority()
	if err != nil {
		return nil, err
	}
	listener, err := rawio.ListenOnLoopback()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	g := &Guard{config: config, password: rand.Text(), authority: ca, listener: listener, dropAll: cancel, meter: meter{open: map[string]*upload{}}}
	g.renamer = newRenamer(ctx, config.Renames)
	go g.accept(ctx)
	return g, nil
}

func (g *Guard) accept(ctx context.Context) {
	for {
		switch conn, err := g.listener.Accept(); {
		case err == nil:
			go g.serve(ctx, conn.(stream))
		case errors.Is(err, net.ErrClosed):
			return
		default:
			time.Sleep(acceptPause)
		}
	}
}

// ProxyURL is the engine's http_proxy and https_proxy. It holds a password, since on the node's
// network every process can reach the port.
func (g *Guard) ProxyURL() *url.URL {
	return &url.URL{Scheme: "http", User: url.UserPassword(proxyUser, g.password), Host: g.listener.Addr().String()}
}

// CA is the PEM certificate that the engine must trust. It serves for a store without TLS too, as it
// spares mount-s3 the parsing of the system's roots, which is a third of its start.
func (g *Guard) CA() []byte { return g.authority.pem }

func (g *Guard) usesTLS() bool { return g.config.Endpoint.Scheme == "https" }

// Close drops all connections, and ends all renames.
func (g *Guard) Close() error {
	g.dropAll()
	g.renamer.wait()
	return g.listener.Close()
}

func dangerous(r *http.Request) Operation {
	switch {
	case r.Method != http.MethodPut:
		return ""
	case r.URL.Query().Has("renameObject") || len(r.Header.Values("X-Amz-Rename-Source")) > 0:
		return Rename
	case len(r.Header.Values("X-Amz-Write-Offset-Bytes")) > 0:
		return Append
	}
	return ""
}

func (g *Guard) isStore(authority string) bool {
	store, asked := g.config.Endpoint, g.urlOf(authority)
	host, storeHost := strings.ToLower(asked.Hostname()), strings.ToLower(store.Hostname())
	isBucket := strings.HasSuffix(host, "."+storeHost) && net.ParseIP(storeHost) == nil
	return port(asked) == port(store) && (host == storeHost || isBucket || g.config.AllOfAmazon && volume.IsAmazonS3(host))
}

func (g *Guard) urlOf(authority string) *url.URL {
	return &url.URL{Scheme: g.config.Endpoint.Scheme, Host: authority}
}

func port(address *url.URL) string {
	if address.Scheme == "https" {
		return cmp.Or(address.Port(), "443")
	}
	return cmp.Or(address.Port(), "80")
}

const proxyAuthorization = "Proxy-Authorization"

func basicAuth(user *url.Userinfo) string {
	password, _ := user.Password()
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password))
}
