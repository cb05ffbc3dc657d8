package lifecycle

// keeps reports whether the mount is to stay although it has no workload. The controller decides that.
// The time is checked here too, so that a mount ends while the controller is down.
func (d *decision) keeps() bool {
	c := d.current()
	switch {
	case !c.is(connServing) || d.unresponsive(c) || d.tearingDown() || d.queuesWrites():
		return false
	case d.Object == nil || d.Object.Spec.Keep == nil || d.assigned() == nil || d.assigned().uid != c.pod:
		return false
	case d.Object.Spec.Keep.Until != nil:
		return !d.await(d.Object.Spec.Keep.Until.Time)
	default:
		return d.state != Kept || !d.await(d.entered.Add(d.reading.KeepMounted))
	}
}
