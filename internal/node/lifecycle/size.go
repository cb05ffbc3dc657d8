package lifecycle

import (
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/mountpoint-operator/mountpoint-operator/api/v1alpha1"
	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

// sentUsage is what a connection's mounter was last told of the volume's usage.
type sentUsage struct {
	session Session
	usage   *v1alpha1.MountUsage
}

// passUsage sends the controller's count to each engine that enforces the volume's size.
func (d *decision) passUsage() {
	if d.Object == nil || d.Object.Spec.Usage == nil || d.Object.Spec.Usage.Allowance == 0 {
		return
	}
	for _, c := range d.connections {
		if c.is(connDead) || d.mounterOf(c) == nil {
			continue
		}
		if due := (sentUsage{d.pods[c.pod].session, d.Object.Spec.Usage}); due.session != c.sized.session || !equality.Semantic.DeepEqual(due.usage, c.sized.usage) {
			c.sized = due
			d.do(send{due.session, protocol.Request{Size: due.usage}})
		}
	}
}

// recount passes on the mounters' requests for a count, one at a time. So a mounter, which is not
// trusted, causes no more writes to the API than the controller makes counts.
func (d *decision) recount() string {
	shown := d.Object.Status.Recount
	if !d.enforcesSize || d.Object.AwaitsCount() {
		return shown
	}
	for _, c := range d.connections {
		if said := d.mounterOf(c); !c.is(connDead) && said != nil && said.Recount != "" && said.Recount != shown {
			return said.Recount
		}
	}
	return shown
}
