package mounter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/retry"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/guard"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/store"
)

// engineAttempts is how often mount-s3 tries a request by default.
const engineAttempts = 10

// renames is nil unless the guard is to rename by copy.
func (s *session) renames() *guard.Renames {
	if !s.volume.RenameByCopy {
		return nil
	}
	var keys aws.CredentialsProvider = s.signIn
	if s.volume.Anonymous {
		keys = aws.AnonymousCredentials{}
	}
	var found atomic.Pointer[store.Config]
	return &guard.Renames{
		Volume: s.volume, Failed: s.renameFailed,
		Open: func(ctx context.Context, moved func()) (*store.Bucket, error) {
			open := func(cfg store.Config) *store.Bucket {
				return store.New(cfg, watchedClient{s.network, moved}, keys, retry.NewStandard(func(o *retry.StandardOptions) {
					o.MaxAttempts = cmp.Or(s.volume.MaxAttempts, engineAttempts)
				}))
			}
			if cfg := found.Load(); cfg != nil {
				return open(*cfg), nil
			}
			cfg := s.storeConfig(ctx)
			bucket := open(cfg)
			if cfg.Region == "" {
				if _, err := bucket.Probe(ctx, s.volume.Prefix); err != nil {
					return nil, err
				}
				cfg.Region = bucket.Region()
			}
			found.Store(&cfg)
			return bucket, nil
		},
	}
}

func (s *session) renameFailed(file string, err error) {
	s.config.Log.Info("A rename failed", "file", file, "reason", s.signIn.redact(err.Error()))
	why := err.Error()
	if refusal, ok := errors.AsType[*store.Error](err); ok && refusal.Code != "" {
		// The store's own words can name the file.
		why = fmt.Sprintf("the store refused %s with %.64s; %s", refusal.Operation, refusal.Code, refusal.Fix)
	}
	s.reporter.notify(protocol.Notice{
		Kind: protocol.Refused, File: file,
		Message: s.signIn.redact("a rename failed, and the file is kept under its old name, its new one, or both: " + why),
	})
}

// watchedClient calls moved for each request that the store has carried out.
type watchedClient struct {
	aws.HTTPClient
	moved func()
}

func (c watchedClient) Do(request *http.Request) (*http.Response, error) {
	response, err := c.HTTPClient.Do(request)
	if err == nil && response.StatusCode < http.StatusMultipleChoices {
		c.moved()
	}
	return response, err
}
