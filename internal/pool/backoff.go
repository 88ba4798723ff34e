package pool

import (
	"time"
)

// longestBackoff is short while somebody is waiting for an answer or a verdict.
func (p *Pool) longestBackoff() time.Duration {
	switch {
	case p.queue.Len() > 0:
		return time.Second
	case !p.spec.Failed && !p.spec.Template.Worker:
		return 2 * time.Second
	}
	return 30 * time.Second
}

// backoff spaces out starts after failures.
type backoff struct {
	rounds     int // of failures; instances that fail together are one round
	last       time.Time
	startsFail bool // the last failure was before readiness, and nothing has been ready since
}

// forgetAfter is a time without failures that ends the back-off.
const forgetAfter = time.Minute

func (b *backoff) fail(created, now time.Time) {
	if now.Sub(b.last) > forgetAfter {
		b.rounds = 0
	}
	if !created.Before(b.last) || b.rounds == 0 {
		b.rounds++
	}
	b.last = now
}

func (b *backoff) until(longest time.Duration) time.Time {
	// One crash of an instance that had been working is no reason to keep requests waiting.
	if b.rounds == 0 || b.rounds == 1 && !b.startsFail {
		return time.Time{}
	}
	return b.last.Add(min(50*time.Millisecond<<min(b.rounds, 10), longest))
}
