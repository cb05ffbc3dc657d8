package mounter

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store/access"
)

const (
	// Both engines fetch credentials again five minutes before the expiry that they were told.
	engineRefreshMargin = 5 * time.Minute
	// engineRefresh is how long an engine keeps what it fetched, and so how fast new keys are in use.
	engineRefresh = 10 * time.Second
	retryExchange = 10 * time.Second
	// tokenWarning is how long before its end a token that was not renewed is reported.
	tokenWarning = 5 * time.Minute

	maxHidden       = 32
	minHiddenLength = 8
)

// signIn holds a session's credentials, and exchanges tokens for keys. The engines cannot do that
// with a custom STS endpoint, through a proxy, or with tokens that arrive over a socket.
type signIn struct {
	network *access.Network
	notify  func(protocol.Notice)
	// exchanging is held during an exchange.
	exchanging sync.Mutex

	mu      sync.Mutex
	source  protocol.Credentials
	keys    aws.Credentials
	renewAt time.Time
	warning *time.Timer
	// hidden are the latest secret values, and lasting those that never change.
	hidden, lasting []string
}

func newSignIn(network *access.Network, notify func(protocol.Notice)) *signIn {
	return &signIn{network: network, notify: notify}
}

// update keeps the keys from an earlier token of the same identity until they are due.
// It reports whether lasting keys have replaced others. Keys with a session token never reuse an id.
func (s *signIn) update(source protocol.Credentials) (rotated bool) {
	s.network.Trust(source.CA)
	s.mu.Lock()
	defer s.mu.Unlock()
	if source.Description != s.source.Description || s.source.Keys != nil {
		s.keys = aws.Credentials{}
	}
	rotated = source.Keys != nil && source.Keys.SessionToken == "" && s.source.Keys != nil && *source.Keys != *s.source.Keys
	s.source = source
	switch {
	case source.Keys != nil:
		s.setKeys(aws.Credentials{AccessKeyID: source.Keys.ID, SecretAccessKey: source.Keys.Secret, SessionToken: source.Keys.SessionToken})
	case source.WebIdentity != nil:
		s.remember(source.WebIdentity.Token)
	case source.Container != nil:
		s.remember(source.Container.Token)
	}
	s.stopWarning()
	if !source.Expires.IsZero() {
		s.warning = time.AfterFunc(time.Until(source.Expires)-tokenWarning, func() {
			s.notify(protocol.Notice{Kind: protocol.CredentialsFailed, Message: fmt.Sprintf(
				"the token of %s ends at %s and the kubelet has not renewed it, as happens when the claim is being deleted; restart the pod",
				source.Description, source.Expires.UTC().Format(time.RFC3339))})
		})
	}
	return rotated
}

func (s *signIn) stopWarning() {
	if s.warning != nil {
		s.warning.Stop()
	}
}

func (s *signIn) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopWarning()
}

func (s *signIn) setKeys(keys aws.Credentials) {
	s.keys, s.renewAt = keys, time.Now().Add(time.Until(keys.Expires)/2)
	s.remember(keys.AccessKeyID, keys.SecretAccessKey, keys.SessionToken)
}

// Retrieve implements aws.CredentialsProvider. Keys that still hold are renewed in the background.
func (s *signIn) Retrieve(ctx context.Context) (aws.Credentials, error) {
	s.mu.Lock()
	keys := s.keys
	due := keys.CanExpire && time.Now().After(s.renewAt)
	if due {
		s.renewAt = time.Now().Add(retryExchange)
	}
	s.mu.Unlock()
	if !keys.HasKeys() || keys.Expired() {
		return s.renew(ctx, keys)
	}
	if due {
		go func() {
			if _, err := s.renew(context.WithoutCancel(ctx), keys); err != nil {
				s.report(err)
			}
		}()
	}
	return keys, nil
}

// renew replaces old, unless another caller just has.
func (s *signIn) renew(ctx context.Context, old aws.Credentials) (aws.Credentials, error) {
	s.exchanging.Lock()
	defer s.exchanging.Unlock()
	s.mu.Lock()
	source, keys := s.source, s.keys
	s.mu.Unlock()
	if keys != old && keys.HasKeys() {
		return keys, nil
	}
	keys, err := s.network.Exchange(ctx, source)
	if err != nil {
		return aws.Credentials{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.source.Description == source.Description {
		s.setKeys(keys)
	}
	return keys, nil
}

func (s *signIn) report(err error) {
	s.notify(protocol.Notice{Kind: protocol.CredentialsFailed, Message: s.redact(err.Error())})
}

func (s *signIn) remember(secrets ...string) {
	for _, secret := range secrets {
		if len(secret) >= minHiddenLength {
			s.hidden = append(slices.DeleteFunc(s.hidden, func(known string) bool { return known == secret }), secret)
		}
	}
	s.hidden = s.hidden[max(0, len(s.hidden)-maxHidden):]
}

// hide keeps a value out of logs and reports for as long as the session lasts.
func (s *signIn) hide(secret string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lasting = append(s.lasting, secret)
}

func (s *signIn) redact(text string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, secret := range slices.Concat(s.hidden, s.lasting) {
		text = strings.ReplaceAll(text, secret, "[redacted]")
	}
	return text
}

// containerCredentials is the answer of a container credentials endpoint.
type containerCredentials struct {
	AccessKeyID     string `json:"AccessKeyId"`
	SecretAccessKey string `json:"SecretAccessKey"`
	Token           string `json:"Token"`
	Expiration      string `json:"Expiration"`
}

// serveCredentials gives one engine its keys, and returns the environment that leads it there.
// The port is free and the token needed, since a mount pod can be on the node's network.
func serveCredentials(s *signIn) (env []string, stop func() error, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, nil, err
	}
	token := rand.Text()
	s.hide(token)
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte(token)) != 1 {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		s.answer(w, r)
	})}
	go func() { _ = server.Serve(listener) }()
	return []string{
		"AWS_CONTAINER_CREDENTIALS_FULL_URI=http://" + listener.Addr().String() + "/credentials",
		"AWS_CONTAINER_AUTHORIZATION_TOKEN=" + token,
	}, server.Close, nil
}

// forEngine reports a failure itself. An engine that gives up waiting finds the keys on its next try.
func (s *signIn) forEngine(ctx context.Context) (aws.Credentials, error) {
	keys, err := s.Retrieve(context.WithoutCancel(ctx))
	if err != nil && !errors.Is(err, context.Canceled) {
		s.report(err)
	}
	return keys, err
}

func (s *signIn) answer(w http.ResponseWriter, r *http.Request) {
	keys, err := s.forEngine(r.Context())
	if err != nil {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	keep := engineRefresh
	if keys.CanExpire {
		keep = min(keep, time.Until(keys.Expires)/4)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(containerCredentials{
		AccessKeyID: keys.AccessKeyID, SecretAccessKey: keys.SecretAccessKey, Token: keys.SessionToken,
		Expiration: time.Now().Add(engineRefreshMargin + keep).UTC().Format(time.RFC3339),
	})
}
