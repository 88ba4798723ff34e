package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/rouse-dev/rouse/api/serving/v1"
	"github.com/rouse-dev/rouse/internal/inspect"
	"github.com/rouse-dev/rouse/internal/runtime"
)

func logsCommand() *cobra.Command {
	var (
		t       target
		options corev1.PodLogOptions
		tail    int64
		since   time.Duration
	)
	cmd := &cobra.Command{
		Use:   "logs NAME",
		Short: "Print what the instances of a Service or a Deployment have written",
		Long: `Print what the instances of a Service, a revision or a Deployment have written, and on one machine also those that have ended.
For a Service, that is its newest revision and those that serve its traffic.`,
		Args:              expectArgs(1, 1),
		ValidArgsFunction: t.completeNames,
		RunE: func(cmd *cobra.Command, args []string) error {
			if tail >= 0 {
				options.TailLines = &tail
			}
			if since != 0 {
				options.SinceSeconds = new(int64((since + time.Second - 1) / time.Second))
			}
			s, err := t.connect(cmd)
			if err != nil {
				return err
			}
			return s.logs(cmd.Context(), args[0], &options)
		},
	}
	t.addFlags(cmd)
	cmd.Flags().BoolVarP(&options.Follow, "follow", "f", false, "go on printing, through sleeps and deploys")
	cmd.Flags().BoolVar(&options.Timestamps, "timestamps", false, "begin each line with its time")
	cmd.Flags().Int64Var(&tail, "tail", -1, "print only this many of each revision's last lines")
	cmd.Flags().DurationVar(&since, "since", 0, "print only the lines of this much time")
	return cmd
}

func (s *session) logs(ctx context.Context, name string, options *corev1.PodLogOptions) error {
	service, err := s.service(ctx, name)
	if err != nil && s.Get(ctx, s.key(name), &v1.Revision{}) == nil {
		return s.copyLog(ctx, name, options)
	}
	if d := (&appsv1.Deployment{}); err != nil && s.Get(ctx, s.key(name), d) == nil {
		return s.workerLogs(ctx, d, options)
	}
	if err != nil {
		return err
	}
	if options.Follow {
		return s.followLogs(ctx, service, &v1.Revision{}, options, func(current *unstructured.Unstructured) ([]string, error) {
			return inspect.RevisionsInPlay(statusOf(current)), nil
		})
	}
	revisions := inspect.RevisionsInPlay(&service.Status)
	for _, revision := range revisions {
		if len(revisions) > 1 {
			fmt.Fprintf(s.log, "==> %s\n", revision)
		}
		if err := s.copyLog(ctx, revision, options); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) workerLogs(ctx context.Context, d *appsv1.Deployment, options *corev1.PodLogOptions) error {
	if s.isCluster() {
		return fmt.Errorf("on a cluster, a Deployment's logs are Kubernetes' own; use kubectl logs -n %s deploy/%s", d.Namespace, d.Name)
	}
	if options.Follow {
		return s.followLogs(ctx, d, &appsv1.ReplicaSet{}, options, func(current *unstructured.Unstructured) ([]string, error) {
			d, err := as[appsv1.Deployment](current)
			if err != nil {
				return nil, err
			}
			return inspect.NewestVersion(ctx, s, d)
		})
	}
	newest, err := inspect.NewestVersion(ctx, s, d)
	if len(newest) == 0 {
		return err
	}
	return s.copyLog(ctx, newest[0], options)
}

// followLogs follows the log of each version that comes into play. Those are objects of version's kind.
func (s *session) followLogs(ctx context.Context, owner, version client.Object, options *corev1.PodLogOptions, inPlay func(*unstructured.Unstructured) ([]string, error)) error {
	ctx, stop := context.WithCancelCause(ctx)
	var streams sync.WaitGroup
	defer streams.Wait()
	defer stop(nil)
	followed := map[string]bool{}
	err := s.follow(ctx, owner, func(current *unstructured.Unstructured) (bool, error) {
		if current == nil {
			return true, nil
		}
		revisions, err := inPlay(current)
		for _, revision := range revisions {
			if followed[revision] {
				continue
			}
			followed[revision] = true
			fmt.Fprintf(s.log, "==> %s\n", revision)
			streams.Go(func() {
				err := s.copyLog(ctx, revision, options)
				// A stream ends in good order when its revision is deleted, but also when the server stops.
				if err == nil {
					err = client.IgnoreNotFound(cmp.Or(s.Get(ctx, s.key(revision), version.DeepCopyObject().(client.Object)), errStreamEnded))
				}
				if err != nil {
					stop(err)
				}
			})
		}
		return false, err
	})
	if errors.Is(context.Cause(ctx), errStreamEnded) {
		return nil
	}
	return cmp.Or(context.Cause(ctx), err)
}

var errStreamEnded = errors.New("the log has ended")

func (s *session) copyLog(ctx context.Context, revision string, options *corev1.PodLogOptions) error {
	if s.isCluster() {
		return s.copyPodLogs(ctx, revision, options)
	}
	return s.copyStream(ctx, runtime.AllInstances(revision), options)
}

// copyStream writes whole lines, so that those of several streams do not mix.
func (s *session) copyStream(ctx context.Context, pod string, options *corev1.PodLogOptions) error {
	core, err := kubernetes.NewForConfig(s.config)
	if err != nil {
		return err
	}
	stream, err := core.CoreV1().Pods(s.namespace).GetLogs(pod, options).Stream(ctx)
	if err != nil {
		return err
	}
	defer stream.Close()
	for lines := bufio.NewReader(stream); ; {
		line, readErr := lines.ReadBytes('\n')
		if _, err := s.out.Write(line); err != nil || errors.Is(readErr, io.EOF) {
			return err
		}
		if readErr != nil {
			return readErr
		}
	}
}
