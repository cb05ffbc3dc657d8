package mounter

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/engine/mountpoint"
	"github.com/mountpoint-operator/mountpoint-operator/internal/mounter/guard"
	"github.com/mountpoint-operator/mountpoint-operator/internal/names"
	"github.com/mountpoint-operator/mountpoint-operator/internal/problem"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
	"github.com/mountpoint-operator/mountpoint-operator/internal/volume"
)

// mount-s3 retries an absent store for half a minute, and should go on doing so once it serves.
// So when it is slow to start, the mounter tries the store itself.
const (
	probeAfter = 500 * time.Millisecond
	// verdictAfter is how long the engine has to prove a failed probe wrong.
	verdictAfter = 3 * time.Second
	startTimeout = time.Minute
)

func failed(err error, lastLines ...string) *protocol.Exit {
	return &protocol.Exit{Cause: err.Error(), Fix: problem.From(err, "").Fix, LastLines: lastLines}
}

func cannotStart(format string, args ...any) problem.Problem {
	return problem.New(names.ReasonMountFailed, format, args...)
}

// start returns an engine that serves, or says why there is none.
func (s *session) start(ctx context.Context, probe *probe, fuse *os.File) (*engine.Engine, *protocol.Exit) {
	if err := s.checkLease(); err != nil {
		return nil, failed(err)
	}
	if !s.volume.Anonymous {
		if _, err := s.signIn.Retrieve(ctx); err != nil {
			return nil, failed(err)
		}
	}
	if err := s.keepFormerPrefix(ctx); err != nil {
		return nil, failed(err)
	}
	config := s.engineConfig()
	config.Region = s.network.Settings.BucketRegion
	if volume.Traits(s.volume.Engine).MountsBlindly {
		// The engine would mount whatever is wrong, and send its queued uploads there.
		if <-probe.start(ctx); probe.err != nil {
			return nil, failed(probe.explain(""))
		}
		config.Region = probe.bucket.Region()
	}
	if config.Region == "" && s.volume.OnAWS() && s.network.Settings.HomeRegion != "" {
		// Where pods cannot reach instance metadata, the engine would start its search at us-east-1.
		if <-probe.start(ctx); probe.err == nil {
			config.Region = probe.bucket.Region()
		}
	}
	if err := s.prepare(ctx, &config, probe); err != nil {
		return nil, failed(fmt.Errorf("cannot prepare the engine: %w", err))
	}
	running, err := engine.Start(drivers[s.volume.Engine], config, fuse)
	if err != nil {
		return nil, failed(err)
	}
	if err := s.awaitReady(ctx, running, probe); err != nil {
		running.Kill()
		return nil, failed(err, running.Exit().LastLines...)
	}
	return running, nil
}

func (s *session) awaitReady(ctx context.Context, running *engine.Engine, probe *probe) error {
	begun := time.Now()
	slow, timeout := time.After(probeAfter), time.After(startTimeout)
	var probed <-chan struct{}
	var verdict <-chan time.Time
	for {
		select {
		case <-running.Ready():
			return nil
		case <-running.Done():
			return explainFailedStart(ctx, running, probe)
		case <-slow:
			probed = probe.start(ctx)
		case <-probed:
			// The probe cannot bind to the engine's interface, so it proves nothing there.
			if probed = nil; probe.err != nil && !s.volume.Options.Has("bind") {
				verdict = time.After(verdictAfter - time.Since(begun))
			}
		case <-verdict:
			return probe.explain("")
		case <-timeout:
			return cannotStart("%s did not start within %s", running.Program, startTimeout).
				WithFix(problem.Admin, "see the mount pod's log, and give it more CPU if it is throttled")
		case <-ctx.Done():
			return errors.New("the mount was given up before its engine had started")
		}
	}
}

func explainFailedStart(ctx context.Context, running *engine.Engine, probe *probe) error {
	program := running.Program
	complaint, badUsage := running.Complaint()
	switch {
	case complaint == "":
		return errors.New(running.Exit().Cause)
	case badUsage:
		return cannotStart("%s refused its options: %s", program, complaint).WithFix(problem.Admin, "correct the volume's mountOptions")
	}
	if <-probe.start(ctx); probe.err != nil {
		return probe.explain(program + ": " + complaint)
	}
	return cannotStart("%s could not start: %s", program, complaint).WithFix(problem.Admin, "check the volume's options against that reason")
}

// prepare starts the engine's servers and writes its files.
func (s *session) prepare(ctx context.Context, config *engine.Config, probe *probe) error {
	if err := errors.Join(os.RemoveAll(config.RunDir), os.MkdirAll(config.RunDir, 0o700)); err != nil {
		return err
	}
	config.Env = engineEnv(s.config.Environ, s.network.Settings, s.volume)
	if volume.Traits(s.volume.Engine).HoldsNoKeys {
		signer, err := s.newSigner(ctx, probe.bucket)
		config.Signer, config.Unreachable = signer, s.logUnreachable
		return err
	}
	if !s.volume.Anonymous {
		env, stop, err := serveCredentials(s.signIn)
		if err != nil {
			return err
		}
		s.closers = append(s.closers, stop)
		config.Env = append(config.Env, env...)
	}
	roots := s.network.Bundle()
	if s.volume.StoreGuard || s.engineMisreadsProxy() {
		g, err := s.startGuard()
		if err != nil {
			return err
		}
		roots, config.Guarded = g.CA(), g.Traffic
		config.Env = append(config.Env, guardedEnv(g.ProxyURL(), s.volume)...)
	} else {
		config.Env = append(config.Env, proxyEnv(s.network.Settings, s.volume)...)
	}
	if roots == nil {
		return nil
	}
	config.CABundle = filepath.Join(config.RunDir, "ca.crt")
	return os.WriteFile(config.CABundle, roots, 0o600)
}

func (s *session) startGuard() (*guard.Guard, error) {
	endpoint, err := storeURL(s.volume)
	if err != nil {
		return nil, err
	}
	g, err := guard.Start(guard.Config{
		Endpoint:    endpoint,
		Network:     s.network,
		AllOfAmazon: s.volume.Endpoint == "",
		Renames:     s.renames(),
		Size:        s.guardedSize(),
		PassesAll:   !s.volume.StoreGuard,
		Refused: func(operation guard.Operation) {
			// mount-s3 logs a refused rename itself, with the file's name.
			if operation == guard.Append {
				s.reporter.notify(protocol.Notice{Kind: protocol.Refused, Message: mountpoint.AppendRefused})
			}
		},
		Failed: s.logUnreachable,

		Keys: s.signIn, ObjectHeaders: s.objectHeaders(),
		DropsChecksums: func() {
			s.config.Log.Info("The store does not take trailing checksums, so the store guard leaves them out, and checks each part's ETag instead")
		},
	})
	if err != nil {
		return nil, err
	}
	password, _ := g.ProxyURL().User.Password()
	s.signIn.hide(password)
	s.closers = append(s.closers, g.Close)
	return g, nil
}

func (s *session) logUnreachable(err error) {
	s.config.Log.Info("The store guard could not reach the store", "reason", s.signIn.redact(err.Error()))
}
