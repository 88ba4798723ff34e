package scale

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Leeway is how far a rolling update may go above and below a count. As in Kubernetes, one of them is at least 1.
func Leeway(update *appsv1.RollingUpdateDeployment, replicas int) (surge, unavailable int) {
	if update == nil {
		return 0, 0
	}
	// Admission has judged both.
	surge, _ = intstr.GetScaledValueFromIntOrPercent(update.MaxSurge, replicas, true)
	unavailable, _ = intstr.GetScaledValueFromIntOrPercent(update.MaxUnavailable, replicas, false)
	if surge == 0 && unavailable == 0 {
		return 0, 1
	}
	return surge, unavailable
}

// Witnesses is the fewest replicas, up to most, of which one must be available for a Deployment to count as ready.
func Witnesses(update *appsv1.RollingUpdateDeployment, most int) int {
	for n := 1; n <= min(most, 1000); n++ {
		if _, unavailable := Leeway(update, n); n > unavailable {
			return n
		}
	}
	return 1 // no count will do, as with 100%
}

// Version is the instances of one of a Deployment's templates.
type Version struct{ Wanted, Live, Available int }

// Roll sets Wanted in each version of a Deployment, of which the last is the newest.
func Roll(strategy *appsv1.DeploymentStrategy, replicas int, versions []Version) {
	newest, old := &versions[len(versions)-1], make([]*Version, 0, len(versions))
	for i := range versions[:len(versions)-1] {
		old = append(old, &versions[i])
	}
	surge, unavailable := Leeway(strategy.RollingUpdate, replicas)
	recreate := strategy.Type == appsv1.RecreateDeploymentStrategyType
	keep := max(0, replicas-unavailable-newest.Available)
	if recreate {
		keep = 0
	}
	// What works is kept first, and after a restart, when nothing does yet, the oldest.
	slices.SortStableFunc(old, func(a, b *Version) int { return cmp.Compare(b.Available, a.Available) })
	occupied := 0
	for i, v := range old {
		// A version that works also takes what is added while the newest does not.
		if i == 0 && v.Wanted > 0 && v.Available >= v.Wanted {
			v.Wanted = keep
		}
		v.Wanted = min(v.Wanted, keep)
		keep, occupied = keep-v.Wanted, occupied+max(v.Wanted, v.Live)
	}
	room := replicas + surge - occupied
	if recreate && occupied > 0 {
		room = 0
	}
	// An instance of the newest is never stopped just because an old one is slow to end.
	newest.Wanted = min(replicas, max(room, min(newest.Wanted, newest.Available)))
}
