package scaledjob

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/api/keda/v1alpha1"
	"github.com/rouse-dev/rouse/internal/controller"
	"github.com/rouse-dev/rouse/internal/scale"
	"github.com/rouse-dev/rouse/internal/verdict"
)

func digest(sj *v1alpha1.ScaledJob) string {
	text, _ := json.Marshal(sj.Spec.JobTargetRef) // it was read from JSON
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}

// outdated reports whether a Job is of an older jobTargetRef. Of one that KEDA made, only the generation is known.
func outdated(job *batchv1.Job, sj *v1alpha1.ScaledJob) bool {
	generation := job.Annotations[keda.JobGenerationAnnotation]
	return generation != "" && generation != strconv.FormatInt(sj.Generation, 10) && job.Annotations[keda.JobTemplateAnnotation] != digest(sj)
}

func has(job *batchv1.Job, t batchv1.JobConditionType) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool { return c.Type == t && c.Status == corev1.ConditionTrue })
}

// tend deletes the Jobs that are outdated or past the history's limits, and counts the rest.
// It asks the API server, since a cache could lack the Jobs that were just made.
func tend(ctx context.Context, p *controller.Pass, sj *v1alpha1.ScaledJob) (count scale.Jobs, err error) {
	var jobs batchv1.JobList
	var pods corev1.PodList
	own := []client.ListOption{client.InNamespace(sj.Namespace), client.MatchingLabels{keda.JobLabel: sj.Name}}
	if err := p.Live.List(ctx, &jobs, own...); err != nil {
		return count, err
	}
	if strategy := sj.Spec.ScalingStrategy.Strategy; strategy == "accurate" || strategy == "eager" {
		err = p.Live.List(ctx, &pods, own...)
	}
	slices.SortFunc(jobs.Items, func(a, b batchv1.Job) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	succeeded, failed := sj.Spec.History()
	for i := range jobs.Items {
		job, doomed, policy := &jobs.Items[i], false, metav1.DeletePropagationBackground
		switch {
		case job.DeletionTimestamp != nil || !metav1.IsControlledBy(job, sj):
		case has(job, batchv1.JobComplete):
			succeeded, doomed = succeeded-1, succeeded <= 0
		case has(job, batchv1.JobFailed):
			failed, doomed = failed-1, failed <= 0
		case outdated(job, sj) && !sj.Spec.Gradual():
			if doomed = true; sj.Spec.Rollout.PropagationPolicy == "foreground" {
				policy = metav1.DeletePropagationForeground
			}
		default:
			if count.Unfinished++; pending(job, pods.Items, sj.Spec.ScalingStrategy.PendingPodConditions) {
				count.Pending++
			}
		}
		if doomed && err == nil {
			err = p.Delete(ctx, job, client.PropagationPolicy(policy))
		}
	}
	return count, err
}

// pending reports whether none of a Job's Pods can have taken work yet.
func pending(job *batchv1.Job, pods []corev1.Pod, conditions []string) bool {
	return !slices.ContainsFunc(pods, func(pod corev1.Pod) bool {
		lacks := func(wanted string) bool {
			return !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return string(c.Type) == wanted && c.Status == corev1.ConditionTrue })
		}
		begun := pod.Status.Phase == corev1.PodRunning || pod.Status.Phase == corev1.PodSucceeded
		if len(conditions) > 0 {
			begun = !slices.ContainsFunc(conditions, lacks)
		}
		return begun && metav1.IsControlledBy(&pod, job)
	})
}

func create(ctx context.Context, p *controller.Pass, sj *v1alpha1.ScaledJob, o *keda.JobOptions, n int) error {
	if n == 0 {
		return nil
	}
	own := map[string]string{keda.JobLabel: sj.Name}
	job := &batchv1.Job{Spec: *sj.Spec.JobTargetRef.DeepCopy(), ObjectMeta: metav1.ObjectMeta{
		Namespace: sj.Namespace, GenerateName: sj.Name + "-", Labels: controller.With(sj.Labels, own),
		Annotations: controller.With(sj.Annotations, map[string]string{
			keda.JobGenerationAnnotation: strconv.FormatInt(sj.Generation, 10), keda.JobTemplateAnnotation: digest(sj), corev1.LastAppliedConfigAnnotation: "",
		}),
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(sj, v1alpha1.GroupVersion.WithKind(kind))},
	}}
	for _, label := range o.ExcludedLabels {
		if label != keda.JobLabel {
			delete(job.Labels, label)
		}
	}
	pod := &job.Spec.Template
	pod.Labels, pod.Spec.RestartPolicy = controller.With(pod.Labels, own), cmp.Or(pod.Spec.RestartPolicy, corev1.RestartPolicyOnFailure)
	for range n {
		if err := p.Create(ctx, job.DeepCopy()); err != nil {
			return err
		}
	}
	return p.Tell(ctx, sj, verdict.Event{Reason: "JobsCreated", Message: fmt.Sprintf("Made %d more, for the work that is waiting.", n)})
}
