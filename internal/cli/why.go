package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/spf13/cobra"

	"github.com/rouse-dev/rouse/api/keda"
	"github.com/rouse-dev/rouse/internal/explain"
	"github.com/rouse-dev/rouse/internal/inspect"
	"github.com/rouse-dev/rouse/internal/suggest"
)

func whyCommand() *cobra.Command {
	var t target
	var output format
	cmd := &cobra.Command{
		Use:   "why [KIND] NAME",
		Short: "Explain what a Service or a ScaledObject is doing, and why",
		Long: `Explain what a Service or a ScaledObject is doing, and why: what serves, the arithmetic of its count,
its settings and their sources, its last cold start, and for a failure the evidence and the next step.
NAME is a Service, else a ScaledObject, else a Deployment that one scales.`,
		Args:              expectArgs(1, 2),
		ValidArgsFunction: t.completeNames,
		RunE: func(cmd *cobra.Command, args []string) error {
			candidates, name := []string{explain.ServiceKind, explain.ScaledObjectKind, "Deployment"}, args[0]
			if len(args) > 1 || strings.Contains(name, "/") {
				k, names, err := parseKind(args)
				if err != nil || len(names) != 1 || k.Kind != explain.ServiceKind && k.Kind != explain.ScaledObjectKind && k.Kind != "Deployment" {
					return errors.New("name one Service, ScaledObject or Deployment")
				}
				candidates, name = []string{k.Kind}, names[0]
			}
			s, err := t.connect(cmd)
			if err != nil {
				return err
			}
			e, err := s.why(cmd.Context(), candidates, name)
			if err != nil {
				return err
			} else if output != "" {
				return printAs(s.out, output, e)
			}
			return printExplanation(s.out, e)
		},
	}
	t.addFlags(cmd)
	cmd.Flags().VarP(&output, "output", "o", "print the sentences and their facts, as json or yaml")
	return cmd
}

// why reads the objects with the user's own rights, so that it has an answer even where Rouse cannot be asked.
func (s *session) why(ctx context.Context, candidates []string, name string) (*explain.Explanation, error) {
	in := &inspect.Inspector{Objects: s, OnCluster: s.isCluster(), Records: s.records, Serves: s.serves}
	var others []string
	for _, kind := range candidates {
		k, _ := kindNamed(kind)
		key := s.key(name)
		if d := (&appsv1.Deployment{}); kind == "Deployment" {
			if s.Get(ctx, key, d) != nil {
				continue
			} else if kind, key.Name = explain.ScaledObjectKind, d.Labels[keda.ScaledByLabel]; key.Name == "" {
				return nil, fmt.Errorf("no ScaledObject scales the Deployment %s, so it has the replicas that its spec says", name)
			}
		}
		report, err := in.Report(ctx, kind, key)
		if err == nil {
			return report.Explanation, nil
		} else if !apierrors.IsNotFound(err) && !errors.Is(err, inspect.ErrNotServed) {
			return nil, err
		}
		others = append(others, s.names(ctx, k)...)
	}
	return nil, fmt.Errorf("there is no %s %q in the namespace %s%s", strings.Join(candidates, " or "), name, s.namespace, suggest.Hint(name, others))
}

func printExplanation(out io.Writer, e *explain.Explanation) error {
	fmt.Fprintln(out, e.Headline)
	for _, section := range e.Sections {
		fmt.Fprintf(out, "\n%s\n", section.Title)
		for _, sentence := range section.Sentences {
			fmt.Fprintf(out, "  %s\n", strings.ReplaceAll(printable(sentence), "\n", "\n    | "))
		}
	}
	table := newTable(out)
	if len(e.Settings) > 0 {
		fmt.Fprintln(table, "\nSettings")
	}
	for _, s := range e.Settings {
		fmt.Fprintf(table, "  %s\t%s\t%s\n", s.Name, printable(s.Value), s.Source)
	}
	return table.Flush()
}
