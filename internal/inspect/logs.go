package inspect

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/explain"
	"github.com/rouse-dev/rouse/internal/runtime"
)

// The bounds on what one look at the logs returns.
const (
	mostLogs  = 4
	mostLines = 200
	mostBytes = 256 << 10
)

// Log is the last lines of a version on one machine, or of a Pod on a cluster.
type Log struct {
	Name  string `json:"name"`
	Text  string `json:"text"`
	Error string `json:"error,omitempty"`
}

// Logs reads them through the API server.
type Logs struct {
	Live      client.Reader
	Core      coreclient.CoreV1Interface
	OnCluster bool
}

// source is a Pod and its container. On one machine that name stands for all instances of a version.
type source struct{ title, pod, container string }

// Tail returns those of a Service, or of a ScaledObject's target.
func (l *Logs) Tail(ctx context.Context, kind string, key client.ObjectKey) ([]Log, error) {
	find := l.ofService
	if kind == explain.ScaledObjectKind {
		find = l.ofTarget
	}
	sources, err := find(ctx, key)
	logs := []Log{}
	for _, s := range sources[:min(len(sources), mostLogs)] {
		options := &corev1.PodLogOptions{Container: s.container, TailLines: new(int64(mostLines)), LimitBytes: new(int64(mostBytes)), Timestamps: true}
		text, unreadable := l.Core.Pods(key.Namespace).GetLogs(s.pod, options).Do(ctx).Raw()
		if unreadable != nil {
			logs = append(logs, Log{Name: s.title, Error: unreadable.Error()})
		} else {
			logs = append(logs, Log{Name: s.title, Text: string(text)})
		}
	}
	return logs, err
}

func (l *Logs) ofService(ctx context.Context, key client.ObjectKey) (sources []source, _ error) {
	var service v1.Service
	if err := l.Live.Get(ctx, key, &service); err != nil {
		return nil, err
	}
	if l.OnCluster {
		return l.ofPods(ctx, key.Namespace, labels.SelectorFromSet(labels.Set{serving.ServiceUIDLabel: string(service.UID)}))
	}
	for _, revision := range slices.Backward(RevisionsInPlay(&service.Status)) {
		sources = append(sources, source{title: revision, pod: runtime.AllInstances(revision)})
	}
	return sources, nil
}

func (l *Logs) ofTarget(ctx context.Context, key client.ObjectKey) ([]source, error) {
	var (
		so  v1alpha1.ScaledObject
		d   appsv1.Deployment
		set appsv1.StatefulSet
	)
	if err := l.Live.Get(ctx, key, &so); err != nil {
		return nil, err
	}
	var err error
	switch key.Name = so.Spec.ScaleTargetRef.Name; so.Spec.ScaleTargetRef.GroupVersionKind().GroupKind() {
	case v1alpha1.KnativeService:
		return l.ofService(ctx, key)
	case v1alpha1.Deployment:
		err = l.Live.Get(ctx, key, &d)
	case v1alpha1.StatefulSet:
		err = l.Live.Get(ctx, key, &set)
		d.Spec.Selector = set.Spec.Selector
	default:
		err = errors.New("only the logs of Services, Deployments and StatefulSets are shown")
	}
	if err != nil {
		return nil, err
	}
	if l.OnCluster {
		selector, _ := metav1.LabelSelectorAsSelector(d.Spec.Selector) // the API server has judged it
		return l.ofPods(ctx, key.Namespace, selector)
	}
	newest, err := NewestVersion(ctx, l.Live, &d)
	if len(newest) == 0 {
		return nil, err
	}
	return []source{{title: newest[0], pod: runtime.AllInstances(newest[0])}}, nil
}

// ofPods has the newest first.
func (l *Logs) ofPods(ctx context.Context, namespace string, selector labels.Selector) (sources []source, _ error) {
	var pods corev1.PodList
	err := l.Live.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabelsSelector{Selector: selector})
	slices.SortFunc(pods.Items, func(a, b corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	for _, p := range pods.Items {
		main := max(0, slices.IndexFunc(p.Spec.Containers, func(c corev1.Container) bool { return len(c.Ports) > 0 }))
		sources = append(sources, source{p.Name, p.Name, p.Spec.Containers[main].Name})
	}
	return sources, err
}

// RevisionsInPlay names those that have traffic or a tag, and then the newest.
func RevisionsInPlay(status *v1.ServiceStatus) (names []string) {
	for _, target := range status.Traffic {
		if name := target.RevisionName; name != status.LatestCreatedRevisionName && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if status.LatestCreatedRevisionName != "" {
		names = append(names, status.LatestCreatedRevisionName)
	}
	return names
}

// NewestVersion names the ReplicaSet of a Deployment's latest template, if it has one yet.
func NewestVersion(ctx context.Context, reader client.Reader, d *appsv1.Deployment) (names []string, _ error) {
	var sets appsv1.ReplicaSetList
	err := reader.List(ctx, &sets, client.InNamespace(d.Namespace), client.MatchingLabels(d.Spec.Selector.MatchLabels))
	for i := range sets.Items {
		if set := &sets.Items[i]; metav1.IsControlledBy(set, d) && controller.Number(set) == controller.Number(d) {
			names = append(names, set.Name)
		}
	}
	return names, err
}
