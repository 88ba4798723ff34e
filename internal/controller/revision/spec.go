package revision

import (
	"cmp"
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/runtime"
	"github.com/rouse-dev/rouse/internal/scale"
	"github.com/rouse-dev/rouse/internal/verdict"
)

// Family is shared by the revisions of one Configuration.
func Family(r *v1.Revision) types.UID {
	return cmp.Or(types.UID(r.Labels[serving.ConfigurationUIDLabel]), r.UID)
}

func template(r *v1.Revision, intent verdict.Intent) *runtime.Template {
	t := &runtime.Template{
		Revision: client.ObjectKeyFromObject(r), UID: r.UID, Spec: r.Spec, Images: verdict.Pinned(r),
		Labels: controller.With(r.Labels, map[string]string{
			serving.RoutingStateLabel: "", serving.RevisionLabel: r.Name, serving.RevisionUIDLabel: string(r.UID),
			"app": cmp.Or(r.Labels["app"], r.Name),
		}),
		Annotations: controller.With(r.Annotations, map[string]string{serving.RoutesAnnotation: "", serving.RoutingStateModifiedAnnotation: ""}),
	}
	maps.DeleteFunc(t.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, serving.AutoscalingPrefix) })
	// A wake waits for no registry.
	if !verdict.WasEverReady(r) {
		t.Resolve = intent.Attempt
	}
	return t
}

func poolSpec(r *v1.Revision, intent verdict.Intent, options serving.RevisionOptions, settings *serving.Settings) *pool.Spec {
	if r.Spec.TimeoutSeconds == nil { // it was stored while no admission was installed
		r = r.DeepCopy()
		r.Default(settings)
	}
	seconds := func(n *int64) time.Duration { return time.Duration(ptr.Deref(n, 0)) * time.Second }
	concurrency, ports := int(ptr.Deref(r.Spec.ContainerConcurrency, 0)), cmp.Or(r.Spec.ServingContainer(), &corev1.Container{}).Ports
	return &pool.Spec{
		Template: template(r, intent),
		Policy:   scale.Policy{Scaling: options.Scaling, Concurrency: concurrency},
		Terms: pool.Terms{
			Timeout:              seconds(r.Spec.TimeoutSeconds),
			ResponseStartTimeout: seconds(r.Spec.ResponseStartTimeoutSeconds),
			IdleTimeout:          seconds(r.Spec.IdleTimeoutSeconds),
			H2C:                  len(ports) > 0 && ports[0].Name == "h2c",
			IdlePaths:            options.IdlePaths,
			Limited:              concurrency > 0,
			Service:              cmp.Or(r.Labels[serving.ServiceLabel], r.Labels[serving.ConfigurationLabel]),
		},
		ProgressDeadline: options.ProgressDeadline,
		Attempt:          intent.Attempt, Proving: intent.Proving, Halted: intent.Halted, Incoming: intent.Incoming, Served: intent.Served,
		Failed:  r.Status.Condition(v1.Ready).IsFalse(),
		Family:  Family(r),
		Needs:   pool.Needs(&r.Spec),
		NoSurge: !options.Surge,
	}
}
