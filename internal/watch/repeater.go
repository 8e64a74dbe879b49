package watch

import "time"

// repeater runs a job now and then, one run at a time. Between runs it is only a
// timer, so it costs an idle process nothing.
type repeater struct {
	timer *time.Timer
	// running is held during a run, and for good once the repeater has stopped.
	running chan struct{}
	stopped chan struct{}
}

func repeat(every time.Duration, job func()) *repeater {
	r := &repeater{running: make(chan struct{}, 1), stopped: make(chan struct{})}
	r.timer = time.AfterFunc(time.Hour, func() {
		select {
		case <-r.stopped:
			return
		default:
			r.timer.Reset(every)
		}
		select {
		case r.running <- struct{}{}:
			job()
			<-r.running
		default:
		}
	})
	r.timer.Reset(every) // It could not run before r.timer was set.
	return r
}

// hurry brings the next run forward to now.
func (r *repeater) hurry() { r.timer.Reset(0) }

// stop waits for a run that is under way, and allows no more.
func (r *repeater) stop() {
	close(r.stopped)
	r.running <- struct{}{}
	r.timer.Stop()
}
