package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/mountpoint-operator/mountpoint-operator/internal/node/handover"
)

const (
	socketCheckInterval = time.Second
	// registrationTimeout is how long the kubelet gets before the socket is made again, which prompts it anew.
	registrationTimeout = 20 * time.Second
)

// serve runs the CSI services, and keeps them registered with the kubelet, until ctx ends.
// The sockets stay, so that a restart does not take the driver out of the CSINode.
func (p *Plugin) serve(ctx context.Context) error {
	server := grpc.NewServer()
	csi.RegisterIdentityServer(server, service{Plugin: p})
	csi.RegisterNodeServer(server, service{Plugin: p})
	registration.RegisterRegistrationServer(server, registrar{Plugin: p})
	defer server.Stop()
	defer p.registered.Store(false)

	endpoint, announcement := &socket{path: p.dirs.csiSocket, server: server}, &socket{path: p.dirs.registrationSocket, server: server}
	for {
		changed := p.mounts.anyChange()
		if !endpoint.intact() {
			if err := endpoint.listen(); err != nil {
				return err
			}
		}
		stale := !announcement.intact() || (!p.registered.Load() && time.Since(announcement.made) > registrationTimeout)
		// A plugin that cannot see its S3Mounts can publish nothing.
		if stale && p.api.synced.Load() {
			p.registered.Store(false)
			if err := announcement.listen(); err != nil {
				return err
			}
		}
		select {
		case <-changed:
		case <-time.After(socketCheckInterval):
		case <-ctx.Done():
			return nil
		}
	}
}

// socket is a Unix socket that is made again if someone removes it.
type socket struct {
	path     string
	server   *grpc.Server
	listener *net.UnixListener
	file     os.FileInfo
	made     time.Time
}

func (s *socket) intact() bool {
	now, err := os.Stat(s.path)
	return err == nil && s.file != nil && os.SameFile(now, s.file)
}

func (s *socket) listen() error {
	if s.listener != nil {
		_ = s.listener.Close()
	}
	err := errors.Join(removeFile(s.path), shortPath(s.path, func(path string) (err error) {
		s.listener, err = net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: path})
		return err
	}))
	if err != nil {
		return fmt.Errorf("listening on %s: %w", s.path, err)
	}
	s.listener.SetUnlinkOnClose(false)
	s.made = time.Now()
	s.file, _ = os.Stat(s.path) // If it has gone already, it is not intact.
	go func(listener net.Listener) { _ = s.server.Serve(listener) }(s.listener)
	return nil
}

// shortPath calls use with a name for path that fits a socket address, however long path is.
func shortPath(path string, use func(string) error) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	return use(filepath.Join(handover.FDPath(int(dir.Fd())), filepath.Base(path)))
}

// registrar is the kubelet's plugin registration service.
type registrar struct {
	registration.UnimplementedRegistrationServer
	*Plugin
}

func (r registrar) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{
		Type: registration.CSIPlugin, Name: r.DriverName, Endpoint: r.dirs.csiSocket, SupportedVersions: []string{"1.0.0"},
	}, nil
}

func (r registrar) NotifyRegistrationStatus(_ context.Context, status *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	r.registered.Store(status.GetPluginRegistered())
	if status.GetPluginRegistered() {
		r.log.Info("Registered with the kubelet")
	} else {
		r.log.Error(errors.New(status.GetError()), "The kubelet refused the registration; trying again")
	}
	return &registration.RegistrationStatusResponse{}, nil
}

// Healthy returns an error unless the CSI socket answers, or the plugin has removed itself.
func (p *Plugin) Healthy(ctx context.Context) error {
	if p.cleaned.Load() {
		return nil
	}
	return shortPath(p.dirs.csiSocket, func(path string) error {
		conn, err := grpc.NewClient("unix://"+path, grpc.WithTransportCredentials(insecure.NewCredentials()))
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		_, err = csi.NewIdentityClient(conn).Probe(ctx, &csi.ProbeRequest{})
		return err
	})
}

// Ready returns an error unless the kubelet can use the plugin. It does not depend on S3.
func (p *Plugin) Ready(ctx context.Context) error {
	if !p.registered.Load() {
		return errors.New("not registered with the kubelet")
	}
	return p.Healthy(ctx)
}
