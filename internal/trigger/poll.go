package trigger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/internal/scale"
)

// credentialsLast is how long credentials that work are used before they are looked up again.
const credentialsLast = time.Minute

// beat gathers the readings that are due at about the same time, since to wake Rouse costs more than to take one.
// It divides every polling interval, so only a pause that begins off the beat is shortened.
const beat = 250 * time.Millisecond

// onBeat returns the last beat that is no later than t. Unlike Truncate, it keeps the monotonic clock.
func onBeat(t time.Time) time.Time { return t.Add(t.Truncate(beat).Sub(t)) }

// nextLook is the pause until a reading is due, or until a cycle has passed if that is sooner.
func nextLook(now, due time.Time) time.Duration {
	return min(due.Sub(now), onBeat(now.Add(scale.Cycle)).Sub(now))
}

// poll is one trigger's loop.
type poll struct {
	*Set
	index int
	spec  *v1alpha1.Trigger

	read          reader
	params        *params
	trustedUntil  time.Time
	pushes        chan struct{}
	stopListening context.CancelFunc
}

func (p *poll) run(ctx context.Context, lead time.Duration) {
	p.pushes, p.stopListening = make(chan struct{}, 1), func() {}
	timer := time.NewTimer(0)
	defer timer.Stop()
	for due, pushed := time.Now(), false; ; pushed = false {
		select {
		case <-ctx.Done():
			return
		case <-p.nudge[p.index]:
			p.trustedUntil = time.Time{}
		case <-p.pushes:
			pushed = true
			p.record(func(r *scale.Reading) { r.Active = true })
		case <-timer.C:
			// While its target runs, a trigger is read as often as an HPA would. That is looked at on the way.
			if time.Now().Before(due) && (p.spec.UseCachedMetrics || p.targetNow().Replicas == 0) {
				timer.Reset(nextLook(time.Now(), due))
				continue
			}
		}
		due, lead = onBeat(time.Now().Add(p.owner.Interval-lead)), 0
		sample, failure := p.take(ctx)
		if ctx.Err() != nil {
			return
		}
		var changesAt time.Time
		if failure == "" && p.params.changesAt != nil {
			if changesAt = p.params.changesAt(); changesAt.Before(due) {
				due = changesAt
			}
		}
		p.record(func(r *scale.Reading) {
			if r.Failures++; failure == "" {
				r.Failures = 0
			} else {
				r.Errors++
			}
			r.At, r.Sample, r.Failure, r.Replicas, r.Ready = time.Now(), sample, failure, p.target.Replicas, p.target.Ready
			r.Active, r.ChangesAt = r.Active || pushed, changesAt
		})
		timer.Reset(nextLook(time.Now(), due))
	}
}

func (p *poll) record(change func(*scale.Reading)) {
	p.mu.Lock()
	change(&p.readings[p.index])
	p.mu.Unlock()
	p.owner.Changed()
}

// take returns a sample or, in its place, why there is none.
func (p *poll) take(ctx context.Context) (sample scale.Sample, failure string) {
	err := p.prepare(ctx)
	if err == nil {
		sample, err = p.readInTime(ctx)
	}
	if err == nil {
		return sample, ""
	}
	p.trustedUntil = time.Time{}
	text := cmp.Or(p.params, &params{trigger: p.spec}).redact(err.Error())
	return scale.Sample{}, strings.TrimRight(fmt.Sprintf("%.500s", steady(text)), ". ")
}

func (p *poll) readInTime(ctx context.Context) (sample scale.Sample, err error) {
	timeout := cmp.Or(p.params.timeout, p.Settings().Triggers.Timeout)
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	// What a source sends is parsed by its client. That must not be able to end Rouse.
	defer func() {
		if crash := recover(); crash != nil {
			err = fmt.Errorf("its client broke down: %v", crash)
		}
	}()
	began := time.Now()
	if sample, err = p.read(ctx, &p.world); err != nil && time.Since(began) >= timeout {
		err = fmt.Errorf("the source did not answer within %v", timeout)
	}
	return sample, err
}

// prepare makes the reader, and makes it again if the credentials have changed.
func (p *poll) prepare(ctx context.Context) error {
	if time.Now().Before(p.trustedUntil) {
		return nil
	}
	lookup, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	c, err := p.credentials(lookup, p.spec)
	if err != nil {
		return err
	}
	if p.params == nil || !reflect.DeepEqual(c, p.params.credentials) {
		p.stopListening()
		if p.read, p.params = build(p.spec, c, field.NewPath("")); p.params.listen != nil && len(p.params.Mistakes()) == 0 {
			var listening context.Context
			listening, p.stopListening = context.WithCancel(ctx)
			go p.keepListening(listening, p.params)
		}
	}
	if mistakes := p.params.Mistakes(); len(mistakes) > 0 {
		return errors.New(strings.TrimLeft(mistakes[0].String(), "[]."))
	}
	p.trustedUntil = time.Now().Add(credentialsLast)
	return nil
}

// keepListening tells of no error, since the polls go to the same source, and make up for a lost push.
func (p *poll) keepListening(ctx context.Context, from *params) {
	for pause := time.Second; ; pause = min(2*pause, 30*time.Second) {
		began := time.Now()
		_ = from.listen(ctx, &p.world, func() {
			select {
			case p.pushes <- struct{}{}:
			default:
			}
		})
		if time.Since(began) > pause {
			pause = time.Second
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
	}
}
