package trigger

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/internal/scale"
)

// pods lists those of the owner's namespace that have not ended.
func (w *world) pods(ctx context.Context, selector labels.Selector) ([]corev1.Pod, error) {
	var list corev1.PodList
	err := w.Live.List(ctx, &list, client.InNamespace(w.owner.Namespace), client.MatchingLabelsSelector{Selector: selector})
	return slices.DeleteFunc(list.Items, func(p corev1.Pod) bool {
		return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
	}), err
}

func workload(p *params) reader {
	var selector labels.Selector
	p.get("podSelector", meta|required, func(text string) (err error) {
		selector, err = labels.Parse(text)
		return err
	})
	levels, byNode := p.thresholds("value", 0, "activationValue"), p.flag("groupByNode", false)
	p.name = "workload"
	return func(ctx context.Context, w *world) (scale.Sample, error) {
		pods, err := w.pods(ctx, selector)
		counted := map[string]bool{}
		for _, p := range pods {
			if key := "pod/" + p.Name; byNode {
				counted[cmp.Or(p.Spec.NodeName, key)] = true
			} else {
				counted[key] = true
			}
		}
		return levels.sample(float64(len(counted))), err
	}
}
