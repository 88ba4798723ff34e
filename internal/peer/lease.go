package peer

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationconfig "k8s.io/client-go/applyconfigurations/coordination/v1"
	metaconfig "k8s.io/client-go/applyconfigurations/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/informer"
)

const (
	// addressAnnotation marks a Lease as a replica's, and says where that listens.
	addressAnnotation = "rouse.dev/peer-address"
	renewEvery        = expiry / 4
)

// Lease announces this replica, and tells its ring of the others.
type Lease struct {
	Ring   *Ring
	Client client.Client
	// PodUID owns the Lease, so that it goes when the Pod does. It may be empty.
	PodUID types.UID
}

// Join renews the lease for as long as present lasts. It returns once the ring knows every replica that came before.
func (l *Lease) Join(ctx, present context.Context, leases cache.Informer) error {
	// A watch keeps order, so whoever sees this run's lease has seen all earlier ones.
	began, seen := metav1.NowMicro().Truncate(time.Microsecond), make(chan struct{})
	announce := sync.OnceFunc(func() { close(seen) })
	_, err := informer.Follow(leases, func(old, next *coordinationv1.Lease) {
		lease := cmp.Or(next, old)
		address := lease.Annotations[addressAnnotation]
		if address == "" || lease.Spec.RenewTime == nil {
			return
		}
		// A renewal is timed by this replica's clock. Only a lease that is found has nothing but its holder's.
		switch {
		case old == nil:
			l.Ring.Saw(lease.Name, address, lease.Spec.RenewTime.Time)
		case next == nil:
			l.Ring.Saw(lease.Name, address, time.Time{})
		case old.ResourceVersion != next.ResourceVersion:
			l.Ring.Saw(lease.Name, address, time.Now())
		}
		if lease.Name == l.Ring.Name && !lease.Spec.RenewTime.Time.Before(began) {
			announce()
		}
	})
	if err == nil {
		err = l.renew(ctx)
	}
	if err != nil {
		return fmt.Errorf("cannot take a Lease: %w", err)
	}
	go l.keep(present)
	select {
	case <-seen:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *Lease) keep(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(renewEvery):
		}
		err := l.renew(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			l.Ring.Log.Warn("cannot renew the Lease; requests are still served, but nothing can change", "error", err)
		} else if err == nil && failing {
			l.Ring.Log.Info("the Lease is renewed again")
		}
		failing = err != nil
	}
}

func (l *Lease) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, expiry/2)
	defer cancel()
	lease := coordinationconfig.Lease(l.Ring.Name, serving.SystemNamespace).
		WithAnnotations(map[string]string{addressAnnotation: l.Ring.Address}).
		WithSpec(coordinationconfig.LeaseSpec().WithHolderIdentity(l.Ring.Name).
			WithLeaseDurationSeconds(int32(expiry.Seconds())).WithRenewTime(metav1.NowMicro()))
	if l.PodUID != "" {
		lease.WithOwnerReferences(metaconfig.OwnerReference().WithAPIVersion("v1").WithKind("Pod").WithName(l.Ring.Name).WithUID(l.PodUID))
	}
	return l.Client.Apply(ctx, lease, client.FieldOwner("rouse"), client.ForceOwnership)
}

// Drop spares the others the wait for the lease to run out, which it does anyway if this fails.
func (l *Lease) Drop() {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	_ = l.Client.Delete(ctx, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: serving.SystemNamespace, Name: l.Ring.Name}})
}
