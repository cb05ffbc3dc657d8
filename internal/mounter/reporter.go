package mounter

import (
	"maps"
	"sync"
	"time"

	"github.com/mountpoint-operator/mountpoint-operator/internal/protocol"
)

const (
	// noticeInterval is the least time between two notices with the same message.
	noticeInterval = time.Minute
	// maxNotices bounds both the notices of one interval and those kept for an absent plugin.
	maxNotices = 16
)

// reporter sends the latest state and the notices to whichever plugin is connected. No caller waits for it.
type reporter struct {
	mu      sync.Mutex
	changed *sync.Cond
	conn    *protocol.Conn
	// owner is the session that state describes. An earlier one can no longer change it.
	owner   *session
	state   protocol.State
	unsent  bool
	queue   []protocol.Report
	noticed map[string]time.Time
	// usage has not been sent yet. It adds up while no plugin is connected.
	usage     *protocol.Usage
	usageDue  bool
	usageSent time.Time
}

func newReporter() *reporter {
	r := &reporter{state: protocol.State{Phase: protocol.Idle}, noticed: map[string]time.Time{}}
	r.changed = sync.NewCond(&r.mu)
	return r
}

func (r *reporter) change(apply func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	apply()
	r.changed.Broadcast()
}

// attach replaces the connection.
func (r *reporter) attach(conn *protocol.Conn) {
	r.change(func() {
		if r.conn != nil {
			_ = r.conn.Close()
		}
		r.conn, r.unsent = conn, false
		go r.send(conn, r.state)
	})
}

func (r *reporter) detach(conn *protocol.Conn) {
	_ = conn.Close()
	r.change(func() {
		if r.conn == conn {
			r.conn = nil
		}
	})
}

func (r *reporter) attached() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.conn != nil
}

func (r *reporter) close() {
	r.change(func() {
		if r.conn != nil {
			_ = r.conn.Close()
		}
		r.conn = nil
	})
}

// send leaves a failed connection to its reader, which may still find a Release on it.
func (r *reporter) send(conn *protocol.Conn, first protocol.State) {
	for report, ok := (protocol.Report{State: &first}), true; ok; report, ok = r.next(conn) {
		if conn.SendReport(report) != nil {
			return
		}
	}
}

func (r *reporter) next(conn *protocol.Conn) (protocol.Report, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.conn == conn {
		if r.unsent {
			r.unsent = false
			return protocol.Report{State: new(r.state)}, true
		}
		if len(r.queue) > 0 {
			report := r.queue[0]
			r.queue = r.queue[1:]
			return report, true
		}
		if r.usageDue {
			return r.takeUsage(), true
		}
		r.changed.Wait()
	}
	return protocol.Report{}, false
}

func (r *reporter) begin(owner *session, connection string) {
	r.change(func() {
		r.owner, r.state, r.unsent = owner, protocol.State{Connection: connection, Phase: protocol.Starting}, true
	})
}

func (r *reporter) edit(owner *session, apply func(*protocol.State)) {
	r.change(func() {
		if r.owner == owner {
			apply(&r.state)
			r.unsent = true
		}
	})
}

// refuse answers a Mount that does not become the mounter's state.
func (r *reporter) refuse(state protocol.State) {
	r.change(func() { r.enqueue(protocol.Report{State: &state}) })
}

func (r *reporter) notify(notice protocol.Notice) {
	r.change(func() {
		now := time.Now()
		maps.DeleteFunc(r.noticed, func(_ string, at time.Time) bool { return now.Sub(at) >= noticeInterval })
		key, full := notice.Message, len(r.noticed) >= maxNotices
		if notice.Kind == protocol.UploadFailed {
			if full {
				notice.File, notice.Message = "", "more files were not stored although their close had succeeded; the mount pod's log names them"
			}
			key = notice.Message + notice.File
		}
		if _, recent := r.noticed[key]; recent || full && notice.Kind == protocol.Refused {
			return
		}
		r.noticed[key] = now
		r.enqueue(protocol.Report{Notice: &notice})
	})
}

func (r *reporter) enqueue(report protocol.Report) {
	r.queue = append(r.queue[max(0, len(r.queue)+1-maxNotices):], report)
}
