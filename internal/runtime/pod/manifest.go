package pod

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/runtime"
)

// manifest returns the Pod for an instance. images replaces those of the containers that it names.
func manifest(t *runtime.Template, name string, images map[string]string, settings *serving.Deployment) *corev1.Pod {
	spec, port := t.Spec.DeepCopy(), t.Spec.ServingPort()
	main := spec.ServingContainer()
	for _, c := range runtime.Containers(&spec.PodSpec) {
		c.Image = cmp.Or(images[c.Name], c.Image)
		c.TerminationMessagePolicy = cmp.Or(c.TerminationMessagePolicy, corev1.TerminationMessageFallbackToLogsOnError)
		contract := t.Contract(c.Name, strconv.Itoa(int(port)))
		// They come first, so that the user's variables can refer to them.
		for _, variable := range slices.Sorted(maps.Keys(contract)) {
			c.Env = slices.Insert(c.Env, 0, corev1.EnvVar{Name: variable, Value: contract[variable]})
		}
		for _, probe := range runtime.Probes(c) {
			aim(probe, port)
		}
		if probe := c.ReadinessProbe; probe != nil {
			// Requests may be waiting on the kubelet's word, and a disruption budget counts by it.
			probe.PeriodSeconds = cmp.Or(probe.PeriodSeconds, 1)
		}
	}
	main.Ports = []corev1.ContainerPort{{Name: "user-port", ContainerPort: port, Protocol: corev1.ProtocolTCP}}
	spec.TerminationGracePeriodSeconds = spec.TimeoutSeconds
	if class := settings.RuntimeClassFor(t.Labels); class != "" && spec.RuntimeClassName == nil {
		spec.RuntimeClassName = &class
	}
	if settings.Spread && spec.Affinity == nil {
		spec.Affinity = spread(t.Revision.Name)
	}
	annotations := map[string]string{
		"kubectl.kubernetes.io/default-container":        main.Name,
		"cluster-autoscaler.kubernetes.io/safe-to-evict": "true",
	}
	maps.Copy(annotations, t.Annotations)
	owner := &metav1.ObjectMeta{Name: t.Revision.Name, UID: t.UID}
	return &corev1.Pod{Spec: spec.PodSpec, ObjectMeta: metav1.ObjectMeta{
		Namespace: t.Revision.Namespace, Name: name, Labels: maps.Clone(t.Labels), Annotations: annotations,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, v1.GroupVersion.WithKind("Revision"))},
	}}
}

// aim points a probe at its own Pod, and at the serving port unless it has the number of another.
func aim(p *corev1.Probe, port int32) {
	switch {
	case p.HTTPGet != nil:
		p.HTTPGet.Host, p.HTTPGet.Port = "", intstr.FromInt32(cmp.Or(p.HTTPGet.Port.IntVal, port))
	case p.TCPSocket != nil:
		p.TCPSocket.Host, p.TCPSocket.Port = "", intstr.FromInt32(cmp.Or(p.TCPSocket.Port.IntVal, port))
	case p.GRPC != nil:
		p.GRPC.Port = cmp.Or(p.GRPC.Port, port)
	}
}

func spread(revision string) *corev1.Affinity {
	return &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{
			TopologyKey:   corev1.LabelHostname,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{serving.RevisionLabel: revision}},
		}}},
	}}
}
