package framework

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/onsi/ginkgo/v2"

	"github.com/mountpoint-operator/mountpoint-operator/test/testenv"
)

// relayVariable holds the path of the socket that leads to Ginkgo's coordinator. It is set only
// in the inner process.
const relayVariable = "FRAMEWORK_RELAY"

// Main is a suite's TestMain. It builds the images, then runs the test binary again inside a
// network namespace, which becomes the cluster's. So a spec reaches the API server, S3 and pods
// as any program would, pods reach its servers, and nothing reaches the outside.
func Main(m *testing.M, suite string) {
	flag.Parse()
	var err error
	if os.Getenv(relayVariable) == "" {
		err = runOutside(suite)
	} else if err = reachCoordinator(); err == nil {
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", suite, err)
		os.Exit(1)
	}
}

func runOutside(suite string) error {
	config, _ := ginkgo.GinkgoConfiguration()
	state := stateFolder(suite, config.ParallelProcess)
	lock, err := net.Listen("unix", "@"+state)
	if err != nil {
		return fmt.Errorf("another run uses %s; set CLUSTER_STATE to another folder: %w", state, err)
	}
	defer func() { _ = lock.Close() }()
	if err := errors.Join(os.Setenv("CLUSTER_STATE", state), script("cluster.sh", "prepare"), script("tools.sh", "helm")); err != nil {
		return err
	}
	if err := script("images.sh"); err != nil {
		return err
	}
	if testRelease() {
		if err := script("images.sh", "released"); err != nil {
			return err
		}
	}

	scratch, err := os.MkdirTemp("", "framework")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	socket := filepath.Join(scratch, "relay")
	if err := relay("unix", socket, "tcp", config.ParallelHost); err != nil {
		return err
	}

	// An interrupt reaches the inner process too. This one stays to take the cluster down.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err = innerCommand(socket).Run()
	if keepCluster() || existingCluster() {
		fmt.Printf("The cluster is still up: CLUSTER_STATE=%s hack/cluster.sh kubectl get pods -A\n", state)
		return err
	}
	return errors.Join(err, script("cluster.sh", "down"))
}

func stateFolder(suite string, process int) string {
	state := os.Getenv("CLUSTER_STATE")
	switch {
	case existingCluster() && state == "":
		return "/var/tmp/mountpoint-operator-cluster"
	case existingCluster():
		return state
	case state == "":
		state = "/var/tmp/mountpoint-operator-" + suite
	}
	return fmt.Sprintf("%s-%d", filepath.Clean(state), process)
}

func innerCommand(socket string) *exec.Cmd {
	enter := []string{"unshare", "--net", "sh", "-c", `PATH=$PATH:/usr/sbin:/sbin ip link set lo up && exec "$@"`, "-"}
	if existingCluster() {
		enter = []string{testenv.RepoPath("hack", "cluster.sh"), "run"}
	}
	cmd := exec.Command(enter[0], append(enter[1:], os.Args...)...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		if !strings.HasPrefix(name, "AWS_") && !strings.HasSuffix(strings.ToLower(name), "_proxy") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.Env = append(cmd.Env, relayVariable+"="+socket, "AWS_EC2_METADATA_DISABLED=true")
	return cmd
}

// reachCoordinator makes Ginkgo's coordinator appear at its usual address on the inner loopback.
func reachCoordinator() error {
	config, _ := ginkgo.GinkgoConfiguration()
	if config.ParallelHost == "" {
		return nil
	}
	return relay("tcp", config.ParallelHost, "unix", os.Getenv(relayVariable))
}

// relay joins each connection to one address with a new one to another, for the process's life.
func relay(network, address, toNetwork, toAddress string) error {
	listener, err := net.Listen(network, address)
	if err != nil {
		return err
	}
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for {
			in, err := listener.Accept()
			if err != nil {
				return
			}
			out, err := net.Dial(toNetwork, toAddress)
			if err != nil {
				_ = in.Close()
				continue
			}
			go pipe(in, out)
			go pipe(out, in)
		}
	}()
	return nil
}

func script(name string, args ...string) error {
	if out, err := exec.Command(testenv.RepoPath("hack", name), args...).CombinedOutput(); err != nil {
		return fmt.Errorf("hack/%s %s: %w\n%s", name, strings.Join(args, " "), err, out)
	}
	return nil
}
