// Package inspect gathers what explain needs: objects, from a cache or an API server, and what Rouse remembers.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/explain"
	"github.com/rouse-dev/rouse/internal/record"
)

// Inspector only reads.
type Inspector struct {
	Objects   client.Reader
	OnCluster bool
	// Serves says whether the objects of a kind can be read.
	Serves func(kind string) bool
	// Records may return a part with its error.
	Records func(context.Context, record.Query) (record.Answer, error)
}

// Report is an explanation, and the past that the dashboard draws.
type Report struct {
	*explain.Explanation
	Chart record.Chart `json:"chart"`
	// Rollouts are when its versions were made or, for a ScaledObject, when the latest was judged.
	Rollouts []time.Time `json:"rollouts"`
}

// ErrNotServed is for a kind whose half of Rouse is off.
var ErrNotServed = errors.New("this Rouse does not serve that kind")

// List has every Service and ScaledObject, in the order of their namespaces and names.
func (in *Inspector) List(ctx context.Context) ([]explain.Summary, error) {
	var (
		services  v1.ServiceList
		revisions v1.RevisionList
		scalers   v1alpha1.ScaledObjectList
	)
	err := errors.Join(in.list(ctx, explain.ServiceKind, &services), in.list(ctx, explain.ServiceKind, &revisions), in.list(ctx, explain.ScaledObjectKind, &scalers))
	instances, all := map[string]int{}, []explain.Summary{}
	for i := range revisions.Items {
		instances[revisions.Items[i].Labels[serving.ServiceUIDLabel]] += explain.Instances(&revisions.Items[i])
	}
	for i := range services.Items {
		all = append(all, explain.SummarizeService(&services.Items[i], instances[string(services.Items[i].UID)]))
	}
	for i := range scalers.Items {
		all = append(all, explain.SummarizeScaledObject(&scalers.Items[i]))
	}
	slices.SortFunc(all, func(a, b explain.Summary) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(b.Kind, a.Kind))
	})
	return all, err
}

// list leaves the list empty unless kind is served. Its items must not be changed.
func (in *Inspector) list(ctx context.Context, kind string, list client.ObjectList, options ...client.ListOption) error {
	if !in.Serves(kind) {
		return nil
	}
	return in.Objects.List(ctx, list, append(options, client.UnsafeDisableDeepCopy)...)
}

// Report fails if the object cannot be read. Whatever else cannot is named in the report.
func (in *Inspector) Report(ctx context.Context, kind string, key client.ObjectKey) (*Report, error) {
	switch {
	case kind == explain.ServiceKind && in.Serves(kind):
		return in.service(ctx, key)
	case kind == explain.ScaledObjectKind && in.Serves(kind):
		return in.scaledObject(ctx, key)
	}
	return nil, ErrNotServed
}

const liveReasons = "The reasons for the count, which only the running Rouse has"

func (in *Inspector) service(ctx context.Context, key client.ObjectKey) (*Report, error) {
	var (
		s          = explain.Service{Service: &v1.Service{}}
		revisions  v1.RevisionList
		scalers    v1alpha1.ScaledObjectList
		configMaps corev1.ConfigMapList
	)
	if err := in.Objects.Get(ctx, key, s.Service); err != nil {
		return nil, err
	}
	if err := in.list(ctx, explain.ServiceKind, &revisions, client.InNamespace(key.Namespace), client.MatchingLabels{serving.ServiceUIDLabel: string(s.UID)}); err != nil {
		return nil, err
	}
	r, query := &Report{Rollouts: []time.Time{}}, record.Query{Namespace: key.Namespace}
	for i := range revisions.Items {
		revision := &revisions.Items[i]
		s.Revisions, query.Revisions, r.Rollouts = append(s.Revisions, revision), append(query.Revisions, revision.Name), append(r.Rollouts, revision.CreationTimestamp.Time)
	}
	noScalers := in.list(ctx, explain.ScaledObjectKind, &scalers, client.InNamespace(key.Namespace))
	if i := slices.IndexFunc(scalers.Items, func(so v1alpha1.ScaledObject) bool {
		return so.Spec.ScaleTargetRef.Is(v1alpha1.KnativeService, key.Name)
	}); i >= 0 {
		s.Scaler = scalers.Items[i].Name
	}
	noSettings := in.Objects.List(ctx, &configMaps, client.InNamespace(serving.SystemNamespace))
	answer, silent := in.Records(ctx, query)
	s.Operator, s.Live = explain.NewOperator(in.OnCluster, configMaps.Items), answer.Revisions

	r.Explanation, r.Chart = s.Explain(time.Now()), record.NewChart(answer.Timelines, time.Now())
	r.Lacks(liveReasons, silent)
	r.Lacks("The operator's settings, in whose place the defaults are shown", noSettings)
	r.Lacks("Whether a ScaledObject sets a floor", noScalers)
	return r, nil
}

func (in *Inspector) scaledObject(ctx context.Context, key client.ObjectKey) (*Report, error) {
	s := explain.ScaledObject{ScaledObject: &v1alpha1.ScaledObject{}}
	if err := in.Objects.Get(ctx, key, s.ScaledObject); err != nil {
		return nil, err
	}
	answer, silent := in.Records(ctx, record.Query{Namespace: key.Namespace, ScaledObject: key.Name})
	if s.Live = answer.Scaler; s.Live != nil {
		answer.Timelines = []record.Timeline{s.Live.Timeline}
	}
	r := &Report{Explanation: s.Explain(time.Now()), Chart: record.NewChart(answer.Timelines, time.Now()), Rollouts: []time.Time{}}
	if rollout := s.Status.Rollout; rollout != nil && rollout.FinishedAt != nil {
		r.Rollouts = append(r.Rollouts, rollout.FinishedAt.Time)
	}
	r.Lacks(liveReasons, silent)
	return r, nil
}
