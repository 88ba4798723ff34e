// Package cli is Rouse's command line, with one file a command.
package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/klog/v2"
	controllerlog "sigs.k8s.io/controller-runtime/pkg/log"
)

// Exit codes, on which pipelines act.
const (
	exitError    = 1 // bad input, or no answer from the server
	exitFailed   = 2 // the verdict is that the deploy failed
	exitTimedOut = 3 // there was no verdict in time
)

// codedError is an error with an exit code of its own.
type codedError struct {
	code int
	error
}

// Main runs a command line, and returns the exit code.
func Main(args []string) int {
	// The client libraries log errors that they also return.
	klog.SetLogger(logr.FromSlogHandler(slog.DiscardHandler))
	controllerlog.SetLogger(klog.NewKlogr())
	root := newRoot()
	root.SetArgs(args)
	err := root.ExecuteContext(context.Background())
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "rouse:", inPlainWords(err))
	if coded, ok := errors.AsType[codedError](err); ok {
		return coded.code
	}
	return exitError
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "rouse",
		Short:         "Run HTTP services and queue workers, scale them to zero and back, and know the truth about every deploy",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(
		upCommand(), serveCommand(), installCommand(), uninstallCommand(), applyCommand(), deployCommand(), lintCommand(), getCommand(), logsCommand(), deleteCommand(),
		waitCommand(), retryCommand(), rollbackCommand(), trafficCommand(), whyCommand(), dashboardCommand(), backupCommand(), restoreCommand(),
		versionCommand(), demoAppCommand())
	root.AddCommand(helperCommands()...)
	return root
}

// expectArgs is cobra.RangeArgs with a message that shows the way. most < 0 sets no bound.
func expectArgs(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("wrong number of arguments; usage: %s", cmd.UseLine())
		}
		return nil
	}
}
