// Package deployment runs Deployments on one machine. As on a cluster, each template has a ReplicaSet,
// which clients read, and which keeps an older version across a restart. Each ReplicaSet is a pool with no gateway.
package deployment

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/runtime"
	"github.com/rouse-dev/rouse/internal/scale"
	"github.com/rouse-dev/rouse/internal/verdict"
)

const causeAnnotation = "kubernetes.io/change-cause"

// Controller reconciles Deployments and their ReplicaSets.
type Controller struct {
	Fleet    *pool.Fleet
	Settings func() *serving.Settings
	// Deleted is told when a ReplicaSet is gone.
	Deleted func(controller.Key)
	Trigger controller.Trigger

	cache client.Reader
	up    time.Time
}

// Register starts the controller with m.
func (c *Controller) Register(m *controller.Manager) error {
	c.cache, c.up = m.Shell.Cache, time.Now()
	return errors.Join(
		controller.Register(m, "replicaset", 1, c.configure, m.Again(&appsv1.ReplicaSetList{}), controller.On(m, &appsv1.ReplicaSet{}, controller.OwnKey)),
		controller.Register(m, "deployment", 2, c.reconcile, &c.Trigger, controller.On(m, &appsv1.Deployment{}, controller.OwnKey),
			controller.On(m, &appsv1.ReplicaSet{}, func(_ context.Context, set *appsv1.ReplicaSet) []controller.Key {
				name, _ := runtime.DeploymentOf(set.Name)
				return []controller.Key{{Namespace: set.Namespace, Name: name}}
			})))
}

// version differs for a Deployment that is made again, so that it never meets the ReplicaSets of the last.
func version(d *appsv1.Deployment) string {
	return fmt.Sprintf("%.6s%.4s", verdict.Digest(&d.Spec.Template), d.UID)
}

func currentName(d *appsv1.Deployment) string { return runtime.WorkerName(d.Name, version(d)) }

// sets returns a Deployment's, the oldest first.
func (c *Controller) sets(ctx context.Context, d *appsv1.Deployment) ([]appsv1.ReplicaSet, error) {
	var list appsv1.ReplicaSetList
	err := c.cache.List(ctx, &list, controller.ToOwner(d.UID).In(d.Namespace))
	slices.SortFunc(list.Items, func(a, b appsv1.ReplicaSet) int { return controller.Number(&a) - controller.Number(&b) })
	return list.Items, err
}

func (c *Controller) reconcile(ctx context.Context, p *controller.Pass, key controller.Key) (time.Duration, error) {
	d, err := controller.Get[appsv1.Deployment](ctx, p, key.Namespace, key.Name)
	if d == nil || d.DeletionTimestamp != nil {
		return 0, err
	}
	sets, err := c.sets(ctx, d)
	if err != nil {
		return 0, err
	}
	if len(sets) == 0 || !d.Spec.Paused && sets[len(sets)-1].Name != currentName(d) {
		return 0, begin(ctx, p, d, sets)
	}
	status, again, err := c.roll(ctx, p, d, sets)
	if err != nil {
		return 0, err
	}
	newest := &sets[len(sets)-1]
	number := newest.Annotations[controller.RevisionNumber]
	progress := &verdict.Progress{
		Newest: newest.Name, Evidence: c.Fleet.Facts(client.ObjectKeyFromObject(newest)).Evidence,
		Begun: d.Annotations[controller.RevisionNumber] != number, Up: c.up,
	}
	again = controller.Sooner(again, verdict.Deployment(d, &status, progress, p.Now()))
	if progress.Begun || !equality.Semantic.DeepEqual(d.Status, status) {
		d.Status, d.Annotations = status, controller.With(d.Annotations, map[string]string{controller.RevisionNumber: number})
		if err := p.Write(func(c client.Client) error { return c.Status().Update(ctx, d) }); err != nil {
			return 0, err
		}
	}
	for i := range max(0, len(sets)-1-int(*d.Spec.RevisionHistoryLimit)) {
		if old := &sets[i]; *old.Spec.Replicas == 0 && old.Status.Replicas == 0 && old.DeletionTimestamp == nil {
			err = errors.Join(err, p.Delete(ctx, old))
		}
	}
	return again, err
}

// begin makes the current template's ReplicaSet the newest.
func begin(ctx context.Context, p *controller.Pass, d *appsv1.Deployment, sets []appsv1.ReplicaSet) error {
	// The cache may lack the latest number, but then the Deployment has it, or nobody has seen it.
	number := controller.Number(d)
	if len(sets) > 0 {
		number = max(number, controller.Number(&sets[len(sets)-1]))
	}
	annotations := map[string]string{controller.RevisionNumber: strconv.Itoa(number + 1), causeAnnotation: d.Annotations[causeAnnotation]}
	if i := slices.IndexFunc(sets, func(s appsv1.ReplicaSet) bool { return s.Name == currentName(d) }); i >= 0 {
		sets[i].Annotations = controller.With(sets[i].Annotations, annotations)
		return p.Update(ctx, &sets[i])
	}
	own := map[string]string{appsv1.DefaultDeploymentUniqueLabelKey: version(d)}
	set := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: d.Namespace, Name: currentName(d), Labels: controller.With(d.Spec.Template.Labels, own), Annotations: controller.With(nil, annotations),
			OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(d, appsv1.SchemeGroupVersion.WithKind("Deployment"))},
		},
		Spec: appsv1.ReplicaSetSpec{Replicas: new(int32(0)), Selector: d.Spec.Selector.DeepCopy(), Template: *d.Spec.Template.DeepCopy()},
	}
	set.Spec.Selector.MatchLabels, set.Spec.Template.Labels = controller.With(set.Spec.Selector.MatchLabels, own), set.Labels
	return p.Create(ctx, set)
}

// roll takes one step of a rolling update. It returns the counts, and when the next instance becomes available.
func (c *Controller) roll(ctx context.Context, p *controller.Pass, d *appsv1.Deployment, sets []appsv1.ReplicaSet) (status appsv1.DeploymentStatus, again time.Duration, _ error) {
	versions, next := make([]scale.Version, len(sets)), make([]*appsv1.ReplicaSet, len(sets))
	for i := range sets {
		key := client.ObjectKeyFromObject(&sets[i])
		crew, set := c.Fleet.Crew(key), sets[i].DeepCopy()
		set.Status = appsv1.ReplicaSetStatus{Replicas: int32(crew.Live), FullyLabeledReplicas: int32(crew.Live), ReadyReplicas: int32(len(crew.Ready))}
		for _, since := range crew.Ready {
			if left := since.Add(time.Duration(d.Spec.MinReadySeconds) * time.Second).Sub(p.Now()); left > 0 {
				again = controller.Sooner(again, left)
			} else {
				set.Status.AvailableReplicas++
			}
		}
		if images := c.Fleet.Images(key); len(images) > 0 && set.Annotations[imagesAnnotation] == "" {
			text, _ := json.Marshal(images) // text always can be
			set.Annotations[imagesAnnotation] = string(text)
		}
		next[i], versions[i] = set, scale.Version{Wanted: int(*set.Spec.Replicas), Live: crew.Live, Available: int(set.Status.AvailableReplicas)}
		status.Replicas, status.ReadyReplicas = status.Replicas+set.Status.Replicas, status.ReadyReplicas+set.Status.ReadyReplicas
		if status.AvailableReplicas += set.Status.AvailableReplicas; set.Name == currentName(d) {
			status.UpdatedReplicas = set.Status.Replicas
		}
	}
	scale.Roll(&d.Spec.Strategy, int(*d.Spec.Replicas), versions)
	for i, set := range next {
		if set.Spec.Replicas = new(int32(versions[i].Wanted)); !equality.Semantic.DeepEqual(set, &sets[i]) {
			if err := p.Update(ctx, set); err != nil {
				return status, 0, err
			}
			sets[i] = *set
		}
	}
	return status, again, nil
}

// Trial says how the current template's instances fare. It is nil until the Deployment's status is about that.
func (c *Controller) Trial(_ context.Context, object client.Object) (*verdict.Trial, error) {
	d := object.(*appsv1.Deployment)
	if d.Status.ObservedGeneration < d.Generation {
		return nil, nil
	}
	key := controller.Key{Namespace: d.Namespace, Name: currentName(d)}
	return &verdict.Trial{
		Ready: slices.Collect(maps.Keys(c.Fleet.Crew(key).Ready)), Old: int(d.Status.Replicas - d.Status.UpdatedReplicas),
		Complete: verdict.RolledOut(d), Evidence: c.Fleet.Facts(key).Evidence,
	}, nil
}
