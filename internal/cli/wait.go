package cli

import (
	"errors"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func waitCommand() *cobra.Command {
	var t target
	w := waiting{wait: true, anyGeneration: true}
	cmd := &cobra.Command{
		Use:               "wait [KIND] NAME...",
		Short:             "Wait for the verdict on a Service's latest change",
		Long:              "Wait for the verdict on the latest change to Services, to objects of another Serving kind, or to Deployments, ScaledObjects or ScaledJobs.\n" + exitCodesHelp,
		Args:              expectArgs(1, -1),
		ValidArgsFunction: t.completeNames,
		RunE: func(cmd *cobra.Command, args []string) error {
			k, names, err := parseKind(args)
			if err != nil {
				return err
			}
			if len(names) == 0 || !hasVerdict(k.GroupKind()) {
				return errors.New("name a Service, Revision, Route, Configuration, DomainMapping, Deployment, ScaledObject or ScaledJob to wait for")
			}
			s, err := t.connect(cmd)
			if err != nil {
				return err
			}
			found, err := s.objects(cmd.Context(), k, names)
			if err != nil {
				return err
			}
			awaited := make([]client.Object, len(found))
			for i, object := range found {
				awaited[i] = object
			}
			return w.finish(cmd.Context(), s, awaited...)
		},
	}
	t.addFlags(cmd)
	w.addTimeoutFlag(cmd)
	return cmd
}
