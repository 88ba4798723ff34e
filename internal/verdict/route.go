package verdict

import (
	"cmp"
	"strings"
	"time"

	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
)

// arrivalGrace is how long an object that is referred to may be absent before that is a verdict.
// The objects of one file arrive one by one, in any order.
const arrivalGrace = 3 * time.Second

// afterGrace turns the verdict that something is absent into Unknown while the condition is new,
// and says when to look again.
func afterGrace(absent, was v1.Condition, now time.Time) (v1.Condition, time.Duration) {
	left := arrivalGrace
	if was.Reason == absent.Reason && was.Message == absent.Message {
		left -= now.Sub(was.LastTransitionTime.Time)
	}
	if left <= 0 || was.IsFalse() && was.Message == absent.Message {
		return absent, 0
	}
	return reopened(absent), min(left, arrivalGrace)
}

// Serving is what the gateway is doing for a Route.
type Serving struct {
	v1.RouteStatusFields
	// Rollout is that of the Step being served.
	Rollout string
	// Sizing says which revision the traffic is waiting for, if it is.
	Sizing string
	// Unserved says why one of the hosts is not served, if one is not. Denied are those that others hold.
	Unserved string
	Denied   []string
	// Pending says what else must happen before all clients can reach it.
	Pending     string
	Certificate v1.Condition
}

// Route returns a Route's next status, and how soon time alone may change it (0 for never).
func Route(r *v1.Route, a Assignment, s Serving, now time.Time) (status v1.RouteStatus, again time.Duration) {
	assigned := a.Condition
	if assigned.IsFalse() && a.Absent {
		assigned, again = afterGrace(assigned, r.Status.Condition(v1.AllTrafficAssigned), now)
	}
	ingress := holds
	switch {
	case s.Unserved != "":
		// Nothing tells of the removal of a core Service that is in the way.
		ingress, again = failed(NotOwned, "%s", s.Unserved), cmp.Or(again, 10*time.Second)
	case a.Traffic == nil:
		ingress = open(IngressNotConfigured, "The last good routing, if there is one, goes on serving.")
	case s.Sizing != "":
		ingress, again = open(RolloutInProgress, "%s", s.Sizing), time.Second
	case !sameTraffic(s.Traffic, a.Traffic):
		ingress, again = open(RolloutInProgress, "Traffic is moving to the latest revision, over the rollout-duration."), time.Second
	case s.Pending != "":
		ingress, again = open(RolloutInProgress, "%s", s.Pending), pendingFor(r.Status.Condition(v1.IngressReady), now)
	}
	status.RouteStatusFields = s.RouteStatusFields
	status.Status = conclude(&r.Status.Status, r.Generation, now,
		as(v1.AllTrafficAssigned, assigned), as(v1.IngressReady, ingress), as(v1.CertificateProvisioned, s.Certificate))
	annotate(&status.Status, serving.RolloutStatus, s.Rollout)
	annotate(&status.Status, serving.DeniedStatus, strings.Join(s.Denied, ","))
	return status, again
}

// pendingFor is the pause before another look at something that no event tells of. It grows with the wait.
func pendingFor(was v1.Condition, now time.Time) time.Duration {
	if was.IsTrue() {
		was.LastTransitionTime.Time = now
	}
	return min(max(now.Sub(was.LastTransitionTime.Time)/10, 50*time.Millisecond), 2*time.Second)
}
