package checkstore

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
)

// The checks that one listing of the bucket answers.
const (
	checkEndpoint   = "endpoint"
	checkTLS        = "TLS"
	checkAddressing = "addressing"
	checkRegion     = "region"
	checkKeys       = "keys"
	checkBucket     = "bucket"
	checkSTS        = "STS"
)

// renewSoon is how long before its end a certificate is worth a word.
const renewSoon = 14 * 24 * time.Hour

// contact is one try to reach the bucket.
type contact struct {
	config  store.Config
	scratch *store.Scratch
	err     error
	// answered is set by any HTTP answer.
	answered  atomic.Bool
	handshake atomic.Pointer[handshake]
}

type handshake struct {
	state tls.ConnectionState
	err   error
}

// connect looks for settings with which the bucket can be listed, starting from the given ones.
func (r *run) connect(ctx context.Context) []Check {
	c := r.reach(ctx, r.config)
	if c.err != nil && r.config.Endpoint != "" && !isAddress(r.config.Endpoint) {
		config := r.config
		config.PathStyle = !config.PathStyle
		// If neither style works, the one that the store understood has the better reason.
		if other := r.reach(ctx, config); other.err == nil || code(c.err) == "" && code(other.err) != "" {
			c = other
		}
	}
	if c.err != nil {
		return []Check{r.unreachable(c)}
	}
	r.scratch, r.worked = c.scratch, c.config
	return []Check{
		named(checkEndpoint, works(r.peer())), named(checkTLS, c.security()), named(checkAddressing, r.addressing()),
		named(checkRegion, r.region(ctx)), named(checkKeys, r.keys(ctx)),
	}
}

func named(name string, check Check) Check {
	check.Name = name
	return check
}

// isAddress reports whether an endpoint is an IP address, with which every client uses path style.
func isAddress(endpoint string) bool {
	u, err := url.Parse(endpoint)
	return err == nil && net.ParseIP(u.Hostname()) != nil
}

// reach follows the store once to another region.
func (r *run) reach(ctx context.Context, config store.Config) *contact {
	c := r.contact(ctx, config)
	if region := store.RegionNamedBy(c.err); region != "" && region != c.config.Region {
		config.Region = region
		return r.contact(ctx, config)
	}
	return c
}

func (r *run) contact(ctx context.Context, config store.Config) *contact {
	c := &contact{config: config}
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
		GotFirstResponseByte: func() { c.answered.Store(true) },
		TLSHandshakeDone:     func(state tls.ConnectionState, err error) { c.handshake.Store(&handshake{state, err}) },
	})
	bucket, err := new(store.Connector).Open(ctx, config)
	if c.err = err; err == nil {
		c.scratch, c.err = bucket.NewScratch(ctx, r.parent, r.stop.Done())
		c.config.Region = bucket.Region()
	}
	return c
}

// unreachable names the first thing that is wrong. The table of errors advises for a cluster, so some fixes are reworded.
func (r *run) unreachable(c *contact) Check {
	check, shake := r.worded(Failed, c.err), c.handshake.Load()
	_, isRequest := errors.AsType[*store.Error](c.err)
	switch code := code(c.err); {
	case errors.Is(r.stop.Err(), context.Canceled):
		return named(checkEndpoint, r.unfinished())
	case shake != nil && shake.err != nil:
		if _, unknown := errors.AsType[x509.UnknownAuthorityError](shake.err); unknown {
			check.Fix = "give its CA to this command with --ca-file; for a cluster, " + check.Fix
		}
		return named(checkTLS, check)
	case c.config.Role.ARN != "" && !isRequest:
		return named(checkSTS, check)
	case !c.answered.Load():
		check.Fix = "check the address, that the server is up, and this machine's HTTP_PROXY, HTTPS_PROXY and NO_PROXY"
	case code == "NoSuchBucket":
		check.Fix = "create the bucket or correct its name; this command never makes one"
		return named(checkBucket, check)
	case code == "AuthorizationHeaderMalformed", code == "PermanentRedirect":
		check.Fix = "give the bucket's region with --region, or with the class's mount option region"
		return named(checkRegion, check)
	case code == "RequestTimeTooSkewed":
		check.Fix = "correct this machine's clock, or the store's"
	case status(c.err) == http.StatusForbidden, status(c.err) == http.StatusUnauthorized, code == "ExpiredToken", code == "InvalidToken":
		return named(checkKeys, r.orWithPrefix(check, c.err))
	}
	return named(checkEndpoint, check)
}

func (c *contact) security() Check {
	shake := c.handshake.Load()
	if u, _ := url.Parse(c.config.Endpoint); u != nil && u.Scheme == "http" || shake == nil || len(shake.state.PeerCertificates) == 0 {
		return limits("it is not used, so anyone on the network's path can read the files", "use an https:// endpoint, unless you trust the network")
	}
	end := shake.state.PeerCertificates[0].NotAfter
	detail := fmt.Sprintf("%s, with a trusted certificate that is valid until %s", tls.VersionName(shake.state.Version), end.UTC().Format(time.DateOnly))
	if time.Until(end) < renewSoon {
		return limits(detail, "see that it is renewed, as mounts fail from that day")
	}
	return works(detail)
}

func (r *run) addressing() Check {
	style, option := "the bucket is in the host name", "force-path-style=false"
	if r.worked.PathStyle || isAddress(r.worked.Endpoint) {
		style, option = "the bucket is in the path", "force-path-style"
	}
	if r.styleGiven && r.worked.PathStyle != r.config.PathStyle {
		return fails("the store answers only when "+style, "use the mount option "+option)
	}
	return works(style)
}

func (r *run) region(ctx context.Context) Check {
	given, found := r.config.Region, r.worked.Region
	switch {
	case given != "" && given != found:
		return fails(fmt.Sprintf("the bucket is in region %s, not %s", found, given), "use the mount option region="+found)
	case given == "" && r.hasClass && !r.volume.OnAWS() && found != store.DefaultRegion:
		// The nodes have neither this machine's AWS_REGION, nor an engine that follows such a store to another region.
		unnamed := r.worked
		unnamed.Region = store.DefaultRegion
		if refused(r.contact(ctx, unnamed).err) {
			return fails("the class names no region, and the store takes only "+found, "add the mount option region="+found)
		}
	}
	return works(found)
}

func (r *run) keys(ctx context.Context) Check {
	anonymous := r.worked
	anonymous.Anonymous = true
	if r.contact(ctx, anonymous).err == nil {
		return limits("anyone can list the bucket without keys, so a listing does not show that those of "+r.config.Identity+" are right",
			"make the store ask for keys, unless the bucket is meant to be public")
	}
	return works("those of " + r.config.Identity + " are accepted")
}

// mountKeys only lists, since a mount's keys may be limited to prefixes that belong to volumes.
func (r *run) mountKeys(ctx context.Context) (Check, error) {
	if r.mounts.skipped != nil {
		return *r.mounts.skipped, nil
	}
	if r.otherBucket {
		return Check{Result: Skipped, Detail: "those of " + r.mounts.name + " are for the claims' own buckets"}, nil
	}
	config := r.worked
	config.Keys, config.Identity, config.Trust.CA = r.mounts.keys, r.mounts.name, r.mounts.ca
	bucket, err := new(store.Connector).Open(ctx, config)
	if err == nil {
		_, err = bucket.Probe(ctx, r.volume.Prefix)
	}
	if err != nil && r.stop.Err() == nil {
		return r.worded(Failed, err), nil
	}
	return works("those of " + r.mounts.name + " can list a claim's prefix; writing with them was not tried"), err
}
