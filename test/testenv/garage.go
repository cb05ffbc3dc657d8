package testenv

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// GarageRegion is the one in Garage's own guides. It refuses requests that are signed for another.
const GarageRegion = "garage"

// Garage is a running Garage, seen with a key that may make buckets.
type Garage struct {
	*S3
	program, dir string
}

// StartGarage starts a Garage of one node on loopback. With this configuration it looks for no peers, and exports no traces.
func StartGarage() *Garage {
	GinkgoHelper()
	port := reservePorts(2)
	g := &Garage{S3: newS3("http://"+loopback(port), GarageRegion, "", ""), program: Program("garage"), dir: GinkgoT().TempDir()}
	config := fmt.Sprintf(`metadata_dir = "meta"
data_dir = "data"
db_engine = "sqlite"
replication_factor = 1
rpc_bind_addr = %[1]q
rpc_public_addr = %[1]q
rpc_secret = %[2]q
[s3_api]
s3_region = %[3]q
api_bind_addr = %[4]q
`, loopback(port+1), randomHex(32), GarageRegion, loopback(port))
	Expect(os.WriteFile(filepath.Join(g.dir, "garage.toml"), []byte(config), 0o600)).To(Succeed())
	startDaemon(g.command("server"))
	Eventually(func() (string, error) { return output(g.command("status")) }, startLimit, 200*time.Millisecond).ShouldNot(BeEmpty())
	node, _, _ := strings.Cut(g.Admin("node", "id", "-q"), "@")
	g.Admin("layout", "assign", "-z", "zone", "-c", "10G", node)
	g.Admin("layout", "apply", "--version", "1")
	g.S3 = g.NewKey()
	return g
}

// NewKey returns a view with a new key, which may make buckets and has none yet.
func (g *Garage) NewKey() *S3 {
	GinkgoHelper()
	view := g.As("GK"+randomHex(12), randomHex(32))
	g.Admin("key", "import", "--yes", view.AccessKey, view.SecretKey)
	g.Admin("key", "allow", "--create-bucket", view.AccessKey)
	view.await()
	return view
}

// Admin runs the garage command, and returns what it prints.
func (g *Garage) Admin(args ...string) string {
	GinkgoHelper()
	return mustOutput(g.command(args...))
}

func (g *Garage) command(args ...string) *exec.Cmd {
	cmd := exec.Command(g.program, append([]string{"-c", "garage.toml"}, args...)...)
	cmd.Dir, cmd.Env = g.dir, []string{"HOME=" + g.dir, "RUST_LOG=warn"}
	return cmd
}

func randomHex(bytes int) string {
	data := make([]byte, bytes)
	_, _ = rand.Read(data) // It never fails.
	return hex.EncodeToString(data)
}
