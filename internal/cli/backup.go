package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rouse-dev/rouse/internal/datadir"
)

// restoreSignal has rouse up look for a backup that is staged.
const restoreSignal = syscall.SIGUSR1

// dataDir is the flag that names the data folder.
type dataDir struct{ named string }

func (d *dataDir) addFlag(cmd *cobra.Command) {
	cmd.Flags().StringVar(&d.named, "data-dir", "", "the `folder` for objects and logs (default: $ROUSE_DATA_DIR, else rouse under $XDG_DATA_HOME or ~/.local/share)")
}

func (d *dataDir) path() (string, error) {
	if d.named != "" {
		return d.named, nil
	}
	return datadir.Default()
}

func backupCommand() *cobra.Command {
	var dir dataDir
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Copy all objects of this machine's Rouse to a file, while it serves",
		Long: `Copy all objects of this machine's Rouse to a file, as they are at one moment, while it serves or is stopped.
The file holds Secrets, unencrypted. It has no logs, volumes or credentials.`,
		Args: expectArgs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path, err := dir.path()
			if err == nil {
				err = datadir.Backup(path, args[0])
			}
			if err != nil {
				return fmt.Errorf("no backup was made: %w", err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "The objects of %s are in %s.\n", path, args[0])
			return nil
		},
	}
	dir.addFlag(cmd)
	return cmd
}

func restoreCommand() *cobra.Command {
	var dir dataDir
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "restore FILE",
		Short: "Replace all objects of this machine's Rouse with those of a backup",
		Long: `Replace all objects of this machine's Rouse with those of a backup. The old database is kept as ` + datadir.Replaced + `.
A running Rouse finishes its requests, stops its instances and starts afresh, while new requests wait.`,
		Args: expectArgs(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path, err := dir.path()
			if err == nil {
				err = datadir.Stage(path, args[0])
			}
			if err != nil {
				return fmt.Errorf("nothing was restored: %w", err)
			}
			pid := datadir.Holder(path)
			if pid == 0 {
				fmt.Fprintf(cmd.OutOrStdout(), "The next rouse up in %s starts from the backup.\n", path)
				return nil
			}
			if err := errors.Join(syscall.Kill(pid, restoreSignal), awaitRestore(cmd, path, timeout)); err != nil {
				return fmt.Errorf("the backup is staged, but Rouse does not serve it yet: %w; see its log, or restart it", err)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Rouse serves the backup. What it had is in %s.\n", filepath.Join(path, datadir.Replaced))
			return nil
		},
	}
	dir.addFlag(cmd)
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "how long to wait for a running Rouse")
	return cmd
}

func awaitRestore(cmd *cobra.Command, path string, timeout time.Duration) error {
	return wait.PollUntilContextTimeout(cmd.Context(), 50*time.Millisecond, timeout, true, func(ctx context.Context) (bool, error) {
		if datadir.Holder(path) == 0 {
			return false, errors.New("it has stopped")
		} else if datadir.Staged(path) {
			return false, nil
		}
		s, err := (&target{kubeconfig: filepath.Join(path, "kubeconfig")}).connect(cmd)
		if err != nil {
			return false, err
		}
		_, starting := s.postToMachine(ctx, []byte("{}"))
		return starting == nil, nil
	})
}
