package trigger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metricsv1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/internal/runtime/pod"
	"github.com/rouse-dev/rouse/internal/scale"
)

// gauge measures cpu or memory.
type gauge struct {
	resource  corev1.ResourceName
	container string
	// ofRequest makes the values percentages.
	ofRequest bool
	target    float64
}

func usage(p *params) reader {
	g := gauge{
		resource: corev1.ResourceName(p.trigger.Type), container: p.text("containerName", meta),
		ofRequest: p.trigger.MetricType == autoscalingv2.UtilizationMetricType,
	}
	p.get("value", meta|required, func(text string) error {
		amount, err := resource.ParseQuantity(text)
		if g.target = amount.AsApproximateFloat64(); err != nil || g.target <= 0 || g.ofRequest && fmt.Sprint(amount.Value()) != text {
			return fmt.Errorf(`%q is not a percentage such as "60" for Utilization, or an amount such as "500m" or "1Gi" for AverageValue`, text)
		}
		return nil
	})
	if p.has("type", meta) {
		p.refuse("type", "is retired; give it as the trigger's metricType")
	}
	return func(ctx context.Context, w *world) (scale.Sample, error) {
		target := w.targetNow()
		if target.Replicas == 0 {
			return scale.Sample{Missing: "the target has no Pods"}, nil
		} else if target.Selector == nil {
			return scale.Sample{}, errors.New("the target's scale subresource gives no selector for its Pods")
		}
		pods, err := w.pods(ctx, target.Selector)
		var metrics metricsv1.PodMetricsList
		if err == nil {
			err = w.Live.List(ctx, &metrics, client.InNamespace(w.owner.Namespace), client.MatchingLabelsSelector{Selector: target.Selector})
		}
		if apimeta.IsNoMatchError(err) {
			return scale.Sample{}, errors.New("the cluster has no metrics API; install metrics-server")
		} else if err != nil {
			return scale.Sample{}, err
		}
		return g.measure(pods, metrics.Items)
	}
}

func (g gauge) measure(pods []corev1.Pod, metrics []metricsv1.PodMetrics) (scale.Sample, error) {
	var used, requested float64
	m := scale.Measure{Target: g.target}
	for i := range pods {
		p := &pods[i]
		if p.DeletionTimestamp != nil {
			continue
		}
		request, err := Request(&p.Spec, g.resource, g.container)
		if err != nil && g.ofRequest {
			return scale.Sample{}, err
		}
		use, measured := g.use(p, metrics)
		if !measured {
			m.Unmeasured++
			continue
		}
		used, requested, m.Pods = used+use, requested+request, m.Pods+1
	}
	if m.Pods == 0 {
		return scale.Sample{Missing: "no ready Pod has metrics yet"}, nil
	}
	if m.Value = used / float64(m.Pods); g.ofRequest {
		m.Value = 100 * used / requested
	}
	return scale.Sample{Measures: []scale.Measure{m}}, nil
}

// use leaves out the processor time that a Pod took to start.
func (g gauge) use(p *corev1.Pod, metrics []metricsv1.PodMetrics) (total float64, measured bool) {
	i := slices.IndexFunc(metrics, func(m metricsv1.PodMetrics) bool { return m.Name == p.Name })
	if i < 0 {
		return 0, false
	}
	if since, ready := pod.ReadySince(p); g.resource == corev1.ResourceCPU && (!ready || metrics[i].Timestamp.Add(-metrics[i].Window.Duration).Before(since.Add(-time.Second))) {
		return 0, false
	}
	for _, c := range metrics[i].Containers {
		if amount, has := c.Usage[g.resource]; has && (g.container == "" || c.Name == g.container) {
			total, measured = total+amount.AsApproximateFloat64(), true
		}
	}
	return total, measured
}

// Request adds up what a Pod's containers, or the one that is named, request of a resource. A limit stands in for a request.
func Request(spec *corev1.PodSpec, name corev1.ResourceName, container string) (total float64, _ error) {
	if spec.Resources != nil && container == "" {
		if amount, has := spec.Resources.Requests[name]; has {
			return amount.AsApproximateFloat64(), nil
		}
	}
	sidecars := slices.DeleteFunc(slices.Clone(spec.InitContainers), func(c corev1.Container) bool { return c.RestartPolicy == nil })
	for _, c := range slices.Concat(spec.Containers, sidecars) {
		if container != "" && c.Name != container {
			continue
		}
		amount, has := c.Resources.Requests[name]
		if !has {
			amount = c.Resources.Limits[name]
		}
		if amount.IsZero() {
			return 0, fmt.Errorf("the container %s requests no %s; add resources.requests, or use the metricType AverageValue", c.Name, name)
		}
		total += amount.AsApproximateFloat64()
	}
	if total == 0 {
		return 0, fmt.Errorf("the target has no container %q", container)
	}
	return total, nil
}
