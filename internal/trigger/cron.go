package trigger

import (
	"context"
	"errors"
	"fmt"
	"sort"
	"strings"
	"time"
	_ "time/tzdata" // an image has no zones of its own

	"github.com/robfig/cron/v3"

	"github.com/rouse-dev/rouse/internal/option"
	"github.com/rouse-dev/rouse/internal/scale"
)

func cronWindow(p *params) reader {
	var w window
	replicas, start, end := 0, p.text("start", meta), p.text("end", meta)
	p.get("desiredReplicas", meta|required, option.Int(&replicas, 1, option.Unbounded))
	p.get("start", meta|required, setSchedule(&w.start))
	p.get("end", meta|required, setSchedule(&w.end))
	p.get("timezone", meta|required, func(name string) (err error) {
		if w.zone, err = time.LoadLocation(name); err != nil || name == "Local" {
			return fmt.Errorf("%q is not a time zone such as Europe/Paris or UTC", name)
		}
		return nil
	})
	if start != "" && start == end {
		p.refuse("end", "is the same as start")
	}
	compact := strings.NewReplacer(" ", "", "*", "x", "/", "Sl", "?", "Qm")
	p.name = fmt.Sprintf("cron-%s-%s-%s", p.text("timezone", meta), compact.Replace(start), compact.Replace(end))

	var open bool
	var since, until time.Time
	p.changesAt = func() time.Time { return until }
	return func(context.Context, *world) (scale.Sample, error) {
		// Without its monotonic part, so that a step of the clock is noticed.
		if now := time.Now().Round(0); now.Before(since) || !now.Before(until) {
			since = now
			open, until = w.at(now)
		}
		if open {
			return thresholds{target: 1}.sample(float64(replicas)), nil
		}
		return thresholds{target: 1}.sample(0), nil
	}
}

func setSchedule(to *cron.Schedule) option.Setter {
	return func(text string) (err error) {
		if len(strings.Fields(text)) != 5 || strings.Contains(text, "=") {
			return fmt.Errorf(`%q does not have five fields, as "30 6 * * 1-5" does`, text)
		}
		if *to, err = cron.ParseStandard("TZ=UTC " + text); err == nil && (*to).Next(time.Now()).IsZero() {
			return errors.New("names a day that never comes")
		}
		return err
	}
}

// window is open when a start has come since the last end.
//
// Its schedules are matched against the zone's wall clock, read as if it were UTC. So a time that daylight saving
// skips takes effect when the clock has passed it, and one that it repeats takes effect once.
type window struct {
	start, end cron.Schedule
	zone       *time.Location
}

// at also returns a time until which the answer holds.
func (w *window) at(now time.Time) (open bool, until time.Time) {
	asUTC := func(t time.Time) time.Time {
		_, offset := t.In(w.zone).Zone()
		return t.Add(time.Duration(offset) * time.Second).UTC()
	}
	shown := asUTC(now)
	furthest := shown
	changed, changes := now.In(w.zone).ZoneBounds()
	if before := asUTC(changed.Add(-time.Second)); !changed.IsZero() && before.After(shown) {
		furthest = before
	}
	until = now.Add(24 * time.Hour)
	for _, next := range []time.Time{now.Add(w.start.Next(furthest).Sub(shown)), now.Add(w.end.Next(furthest).Sub(shown)), changes} {
		if next.After(now) && next.Before(until) {
			until = next
		}
	}
	return latest(w.start, furthest).After(latest(w.end, furthest)), until
}

// latest finds a schedule's last time up to now, to the minute, among the years in which the library looks ahead.
func latest(s cron.Schedule, now time.Time) time.Time {
	const minutes = 5 * 365 * 24 * 60
	back := func(n int) time.Time { return now.Truncate(time.Minute).Add(-time.Duration(n) * time.Minute) }
	return back(sort.Search(minutes, func(n int) bool {
		next := s.Next(back(n).Add(-time.Second))
		return !next.IsZero() && !next.After(now)
	}))
}
