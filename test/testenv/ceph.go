package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/util/uuid"
)

// CephUser owns the keys of the Ceph that StartCeph starts.
const CephUser = "admin"

// cephConfig has one monitor and one OSD that keeps its data in memory. There is no manager, and so no telemetry.
const cephConfig = `[global]
fsid = %[1]s
mon host = v2:%[2]s
public addr = 127.0.0.1
cluster addr = 127.0.0.1
ms bind msgr1 = false
auth cluster required = none
auth service required = none
auth client required = none
ms mon client mode = crc
run dir = %[4]s
admin socket =
log file = %[4]s/$name.log
mon cluster log file = %[4]s/cluster.log
crash dir = %[4]s
plugin dir = %[5]s/ceph
erasure code dir = %[5]s/ceph/erasure-code
osd class dir = %[5]s/rados-classes
mon data = %[4]s/mon
mon data avail crit = 1
paxos propose interval = 0.05
osd data = %[4]s/osd
osd objectstore = memstore
memstore device bytes = 2147483648
osd pool default size = 1
osd pool default pg num = 1
osd pool default pgp num = 1
osd pool default pg autoscale mode = off
osd crush chooseleaf type = 0
rgw data = %[4]s/rgw
rgw frontends = beast endpoint=%[3]s
rgw thread pool size = 16
rgw s3 auth use sts = true
rgw sts key = abcdefghijklmnop
[mon]
public addr = v2:%[2]s
`

// Ceph is a running Ceph with its RADOS Gateway, seen as CephUser.
type Ceph struct {
	*S3
	root, libraries, loader, dir string
}

// StartCeph starts Debian's Ceph on loopback. That takes several seconds.
func StartCeph() *Ceph {
	GinkgoHelper()
	port := reservePorts(2)
	monitor, gateway := loopback(port), loopback(port+1)
	c := &Ceph{S3: NewS3("http://"+gateway, accessKey, secretKey), root: Program("ceph"), dir: GinkgoT().TempDir()}
	loaders, _ := filepath.Glob(filepath.Join(c.root, "lib", "*-linux-gnu", "ld-linux-*"))
	Expect(loaders).To(HaveLen(1))
	c.loader, c.libraries = loaders[0], filepath.Join(c.root, "usr", "lib", filepath.Base(filepath.Dir(loaders[0])))

	cluster := string(uuid.NewUUID())
	Expect(os.WriteFile(filepath.Join(c.dir, "ceph.conf"), fmt.Appendf(nil, cephConfig, cluster, monitor, gateway, c.dir, c.libraries), 0o600)).To(Succeed())
	for _, daemon := range []string{"mon", "osd", "rgw"} {
		Expect(os.Mkdir(filepath.Join(c.dir, daemon), 0o700)).To(Succeed())
	}
	mustOutput(c.command("monmaptool", "--create", "--addv", "a", "[v2:"+monitor+"]", "--fsid", cluster, "monmap"))
	mustOutput(c.command("ceph-mon", "-i", "a", "--mkfs", "--monmap", "monmap"))
	startDaemon(c.command("ceph-mon", "-i", "a", "-f"))
	mustOutput(c.command("ceph-osd", "-i", "0", "--mkfs", "--osd-uuid", string(uuid.NewUUID()), "--no-mon-config"))
	startDaemon(c.command("ceph-osd", "-i", "0", "-f"))
	// This waits for the OSD, and makes the pools. A gateway that made them at the same time could make a second zone.
	c.Admin("user", "create", "--uid="+CephUser, "--display-name="+CephUser, "--access-key="+accessKey, "--secret="+secretKey, "--caps=roles=*")
	startDaemon(c.command("radosgw", "-f", "-n", "client.rgw"))
	c.await()
	return c
}

// NewRole makes a role that may do anything with S3 and that CephUser may assume, and returns its ARN.
func (c *Ceph) NewRole(name string) string {
	GinkgoHelper()
	const policy = `{"Version":"2012-10-17","Statement":[{"Effect":"Allow",%s}]}`
	c.Admin("role", "create", "--role-name="+name,
		"--assume-role-policy-doc="+fmt.Sprintf(policy, `"Principal":{"AWS":["arn:aws:iam:::user/`+CephUser+`"]},"Action":["sts:AssumeRole"]`))
	c.Admin("role-policy", "put", "--role-name="+name, "--policy-name=all",
		"--policy-doc="+fmt.Sprintf(policy, `"Action":["s3:*"],"Resource":["arn:aws:s3:::*"]`))
	return "arn:aws:iam:::role/" + name
}

// Admin runs radosgw-admin, and returns what it prints.
func (c *Ceph) Admin(args ...string) string {
	GinkgoHelper()
	return mustOutput(c.command("radosgw-admin", append(args, fmt.Sprintf("--rados-osd-op-timeout=%.0f", startLimit.Seconds()))...))
}

// command runs a program with the libraries of its own release of Debian.
func (c *Ceph) command(program string, args ...string) *exec.Cmd {
	path := strings.Join([]string{filepath.Dir(c.loader), c.libraries, filepath.Join(c.libraries, "ceph")}, ":")
	cmd := exec.Command(c.loader, append([]string{"--library-path", path, filepath.Join(c.root, "usr", "bin", program)}, args...)...)
	cmd.Dir, cmd.Env = c.dir, []string{"HOME=" + c.dir, "CEPH_CONF=" + filepath.Join(c.dir, "ceph.conf")}
	return cmd
}
