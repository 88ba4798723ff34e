package server

import (
	"context"
	"errors"
	"fmt"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/controller/scaledjob"
	"github.com/rouse-dev/rouse/internal/controller/scaledobject"
	"github.com/rouse-dev/rouse/internal/crd"
	"github.com/rouse-dev/rouse/internal/rival"
)

// rivalPause is the time between two looks for Knative and KEDA.
const rivalPause = 15 * time.Second

// prepareServing waits until Knative is out of the way, and installs its CRDs.
func (r *replica) prepareServing(ctx context.Context) error {
	live, err := client.New(r.o.Config, client.Options{Scheme: controller.NewScheme()})
	if err != nil {
		return err
	}
	told := ""
	err = wait.PollUntilContextCancel(ctx, 2*time.Second, true, func(ctx context.Context) (bool, error) {
		advice, err := rival.Knative(ctx, live)
		if err != nil {
			advice = err.Error()
		}
		if advice != "" && advice != told {
			told = advice
			r.obstacle.Store(&advice)
			r.o.Log.Error(advice)
		}
		return advice == "", nil
	})
	if r.obstacle.Store(nil); err != nil {
		return err
	}
	return crd.Install(ctx, live, serving.GroupName)
}

// watchForKnative stops the Serving controllers, and nothing else, if Knative is installed later.
func (r *replica) watchForKnative(ctx context.Context) {
	advice, err := rival.Knative(ctx, r.control.manager.Shell.Live)
	if err != nil {
		return // the Lease tells of an API server that is away
	}
	if was := r.rivalled.Swap(advice != ""); advice != "" && !was {
		r.o.Log.Error(advice)
	} else if advice == "" && was {
		r.control.manager.ReconcileAll(ctx)
	}
}

// followKEDA runs the KEDA half whenever KEDA itself does not. Until it first can, KEDA's CRDs are left as they are.
func (r *replica) followKEDA(ctx context.Context) error {
	c := r.control
	advice, err := rival.KEDA(ctx, c.manager.Shell.Live)
	if err != nil {
		return err
	}
	if advice != "" {
		if c.scaling.Store(nil); advice != r.kedaAdvice {
			r.o.Log.Warn(advice)
		}
		r.kedaAdvice = advice
		return nil
	}
	if r.kedaAdvice = ""; r.scaledObjects == nil {
		if err := crd.Install(ctx, c.manager.Shell.Live, keda.GroupName); err != nil {
			return err
		}
		// A controller cannot be registered twice, so a failure here ends the replica.
		if err := r.startScaling(ctx); err != nil {
			r.fail("the KEDA half", err)
			return err
		}
	}
	if c.scaling.Swap(r.scaledObjects) == nil {
		c.manager.ReconcileAll(ctx)
	}
	return nil
}

func (r *replica) startScaling(ctx context.Context) error {
	c, m := r.control, r.control.manager
	runs := func(_ context.Context, key controller.Key) bool {
		return c.scaling.Load() != nil && r.ring.Owns(types.UID(key.String()))
	}
	r.scaledObjects = &scaledobject.Controller{
		Poller: r.poller, Trial: scaledobject.Pods{Live: m.Shell.Live}.Trial, Runs: runs, OnCluster: true, Serving: r.o.Serving,
	}
	job, _ := controller.RawScaledJobs()
	if err := index(ctx, m, &v1alpha1.ScaledObject{}, job, &autoscalingv1.HorizontalPodAutoscaler{}); err != nil {
		return fmt.Errorf("cannot watch what is scaled: %w", err)
	}
	return errors.Join(
		c.registerScaling(r.scaledObjects, func() bool { return c.scaling.Load() != nil && r.ring.Leads() }),
		(&scaledjob.Controller{Poller: r.poller, Settings: c.settings.Current, Runs: runs}).Register(m))
}

// watchForRivals makes the first look for KEDA before it returns, so that a ready replica serves both halves.
func (r *replica) watchForRivals(starting, present context.Context) error {
	if r.o.KEDA {
		if err := r.followKEDA(starting); err != nil {
			return err
		}
	}
	go wait.UntilWithContext(present, func(ctx context.Context) {
		if r.o.Serving {
			r.watchForKnative(ctx)
		}
		if r.o.KEDA {
			if err := r.followKEDA(ctx); err != nil && ctx.Err() == nil && r.control.scaling.Load() == nil {
				r.o.Log.Error("cannot start the KEDA half; trying again", "error", err)
			}
		}
	}, rivalPause)
	return nil
}
