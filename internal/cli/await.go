package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/rouse-dev/rouse/api/serving"
	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/verdict"
)

const exitCodesHelp = `
Exit codes: 0 ready, 2 failed, 3 no verdict within --timeout, 1 any other error.`

// waiting is the flags of a command that waits for a verdict.
type waiting struct {
	wait    bool
	timeout time.Duration
	// anyGeneration accepts the verdict on a later change than the one that was awaited.
	anyGeneration bool
}

func (w *waiting) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&w.wait, "wait", true, "wait for the verdict")
	w.addTimeoutFlag(cmd)
}

func (w *waiting) addTimeoutFlag(cmd *cobra.Command) {
	cmd.Flags().DurationVar(&w.timeout, "timeout", 0, "how long to wait (default: until there is a verdict)")
}

func (w *waiting) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	if w.timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, w.timeout)
}

// finish waits for the verdict on each object, shows the progress, and fails unless all are ready.
func (w *waiting) finish(ctx context.Context, s *session, objects ...client.Object) error {
	if !w.wait {
		return nil
	}
	ctx, cancel := w.bounded(ctx)
	defer cancel()
	errs := make([]error, len(objects))
	var all sync.WaitGroup
	for i, object := range objects {
		all.Go(func() { errs[i] = w.verdictOn(ctx, s, object) })
	}
	all.Wait()
	// The first coded error gives the exit code, and a failure says more than a timeout.
	slices.SortStableFunc(errs, func(a, b error) int {
		first, _ := errors.AsType[codedError](a)
		second, _ := errors.AsType[codedError](b)
		return first.code - second.code
	})
	return errors.Join(errs...)
}

func (w *waiting) verdictOn(ctx context.Context, s *session, awaited client.Object) error {
	kind, err := s.GroupVersionKindFor(awaited)
	if err != nil {
		return err
	}
	name, began := kind.Kind+" "+awaited.GetName(), time.Now()
	var last v1.Condition
	see := func(current *unstructured.Unstructured, ready v1.Condition) (bool, error) {
		switch {
		case current == nil || current.GetDeletionTimestamp() != nil:
			return false, fmt.Errorf("%s was deleted", name)
		case !w.anyGeneration && superseded(awaited, current):
			return false, fmt.Errorf("%s was changed again before there was a verdict on this change; rouse wait gives the one on the latest", name)
		case ready.IsTrue():
			s.announce(name, ready.Message, statusOf(current), time.Since(began))
			return true, nil
		case ready.IsFalse():
			return false, codedError{exitFailed, fmt.Errorf("%s failed: %s", name, strings.ReplaceAll(ready.Message, "\n", "\n  | "))}
		case ready.Message != last.Message:
			if last = ready; ready.Reason != verdict.OutOfDate {
				fmt.Fprintf(s.out, "%6.2fs %s: %s\n", time.Since(began).Seconds(), name, ready.Message)
			}
		}
		return false, nil
	}
	if kind.Group == serving.GroupName {
		err = s.follow(ctx, awaited, func(current *unstructured.Unstructured) (bool, error) { return see(current, servingStanding(current)) })
	} else {
		err = s.pollWorker(ctx, awaited, see)
	}
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() != nil {
		return codedError{exitTimedOut, fmt.Errorf("timed out after %v; %s is neither ready nor failed. %s", w.timeout, name, last.Message)}
	}
	return err
}

// superseded goes by a Deployment's template, since each change of its count is a generation too.
func superseded(awaited client.Object, current *unstructured.Unstructured) bool {
	if was, ok := awaited.(*unstructured.Unstructured); ok && current.GetKind() == "Deployment" {
		return !equality.Semantic.DeepEqual(templateOf(was), templateOf(current))
	}
	return current.GetGeneration() > awaited.GetGeneration()
}

func templateOf(object *unstructured.Unstructured) map[string]any {
	found, _, _ := unstructured.NestedMap(object.Object, "spec", "template")
	return found
}

func servingStanding(object *unstructured.Unstructured) v1.Condition {
	if object == nil {
		return v1.Condition{}
	}
	retry := ""
	if object.GetKind() == "Service" || object.GetKind() == "Configuration" {
		retry = object.GetAnnotations()[serving.RetryAnnotation]
	}
	return verdict.Standing(object, &statusOf(object).Status, retry)
}

func (s *session) announce(name, note string, status *v1.ServiceStatus, took time.Duration) {
	var text strings.Builder
	if note != "" {
		fmt.Fprintf(&text, "Note: %s\n", note)
	}
	if newest := status.LatestCreatedRevisionName; newest != "" && len(status.Traffic) > 0 && verdict.Shares(status.Traffic)[newest] == 0 {
		fmt.Fprintf(&text, "Note: the newest revision, %s, has no share of the traffic; rouse traffic changes that.\n", newest)
	}
	for _, target := range status.Traffic {
		if target.Tag != "" {
			fmt.Fprintf(&text, "The tag %s leads to %s: %s\n", target.Tag, target.RevisionName, target.URL)
		}
	}
	fmt.Fprintf(&text, "%6.2fs %s is ready", took.Seconds(), name)
	if status.URL != "" {
		text.WriteString(" at " + status.URL)
	}
	fmt.Fprintln(s.out, text.String())
}

// statusOf reads the status of any Serving kind; a Service's has the fields of all the others that matter.
func statusOf(object *unstructured.Unstructured) *v1.ServiceStatus {
	status := &v1.ServiceStatus{}
	content, _, _ := unstructured.NestedMap(object.Object, "status")
	if runtime.DefaultUnstructuredConverter.FromUnstructured(content, status) != nil {
		return &v1.ServiceStatus{} // no verdict
	}
	return status
}
