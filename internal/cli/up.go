package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rouse-dev/rouse/internal/datadir"
	"github.com/rouse-dev/rouse/internal/manifest"
	"github.com/rouse-dev/rouse/internal/pool"
	"github.com/rouse-dev/rouse/internal/server"
)

type upFlags struct {
	serverFlags
	machine server.MachineOptions
	memory  resource.QuantityValue
	files   files
	dir     dataDir
	demo    bool
}

func upCommand() *cobra.Command {
	var u upFlags
	cmd := &cobra.Command{
		Use:   "up",
		Short: "Run Rouse on this machine",
		Long: `Run Rouse on this machine: the API, the gateway and the instances.
Ctrl-C lets requests finish and then stops every instance; a second one stops at once.`,
		Args: expectArgs(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error { return u.run(cmd) },
	}
	flags := cmd.Flags()
	u.files.addFlags(cmd, "a manifest to apply at the start")
	flags.BoolVar(&u.demo, "demo", false, "deploy a sample Service, and show how to wake it")
	u.dir.addFlag(cmd)
	flags.Int64Var(&u.machine.Room[pool.Instances], "max-instances", 256, "the most instances to run at once")
	flags.Var(&u.memory, "max-memory", "the most that containers may request together, as in 8Gi; 0 is all of the engine's")
	gpus, _ := filepath.Glob("/dev/nvidia[0-9]*") // the pattern is sound
	flags.Int64Var(&u.machine.Room[pool.GPUs], "gpus", int64(len(gpus)), "how many of NVIDIA's GPUs containers may have")
	flags.BoolVar(&u.machine.PublishPorts, "publish-ports", false, "reach containers through ports on loopback, even where their own addresses seem reachable")
	flags.StringVar(&u.machine.RelayImage, "relay-image", "", "an `image` of Rouse, which gives containers the cluster-local names where the engine is in a virtual machine")
	flags.StringVar(&u.machine.APIListen, "api-listen", "127.0.0.1:7443", "the API's `address`")
	u.addFlags(cmd, server.Options{
		Domain: "localhost", Listen: "127.0.0.1:8080", PrivateListen: "127.0.0.1:0", AdminListen: "127.0.0.1:7070", DrainTimeout: time.Minute,
	})
	return cmd
}

func (u *upFlags) run(cmd *cobra.Command) error {
	err := u.complete(cmd)
	u.machine.Options, u.machine.Room[pool.Memory] = u.Options, u.memory.Value()
	if room := u.machine.Room; err == nil && (room[pool.Instances] < 1 || room[pool.Memory] < 0 || room[pool.GPUs] < 0) {
		err = errors.New("--max-instances must be more than 0, and --max-memory and --gpus cannot be less")
	}
	if err == nil {
		u.machine.DataDir, err = u.dir.path()
	}
	var documents []*manifest.Document
	if err == nil && len(u.files.paths) > 0 {
		documents, err = u.files.read(cmd, "", metav1.NamespaceDefault)
	}
	if err != nil {
		return err
	}
	// A second signal kills Rouse, and the reaper then kills the instances.
	ctx, cancel := untilSignal(cmd.Context())
	defer cancel()

	restores := make(chan os.Signal, 1)
	signal.Notify(restores, restoreSignal)

	began := time.Now()
	running, err := server.Up(ctx, u.machine)
	if err != nil {
		return err
	}
	u.announce(cmd.OutOrStdout(), running, time.Since(began))
	if err = u.populate(ctx, cmd, running, documents); ctx.Err() != nil {
		err = nil
	}
	for ; err == nil; u.Log.Info("the backup is being served") {
		if err = u.await(ctx, running, restores); err != nil || ctx.Err() != nil {
			break
		}
		u.Log.Info("restoring a backup; new requests wait")
		if running, err = running.Restart(ctx); err != nil {
			return err
		}
	}
	return errors.Join(err, running.Stop())
}

func (u *upFlags) announce(out io.Writer, m *server.Machine, took time.Duration) {
	gateway := strings.TrimSpace(m.Gateway + " " + m.GatewayTLS)
	if u.logFormat == "json" {
		u.Log.Info("Rouse is up", "took", took, "gateway", gateway, "private", m.Private, "api", m.API, "admin", m.Admin, "kubeconfig", m.Kubeconfig)
		return
	}
	fmt.Fprintf(out, "Rouse is up, after %v.\n  gateway  %s\n  private  %s\n  API      %s\n  admin    %s\nFor kubectl, kn and helm:\n  export KUBECONFIG=%s\n",
		took.Round(time.Millisecond), gateway, m.Private, m.API, m.Admin, shellQuote(m.Kubeconfig))
}

// await returns when Rouse is to stop, has failed, or has a backup to restore.
func (u *upFlags) await(ctx context.Context, running *server.Machine, restores <-chan os.Signal) error {
	for {
		select {
		case <-ctx.Done():
			u.Log.Info("stopping; requests may finish first, and a second Ctrl-C stops at once")
			return nil
		case err := <-running.Failed():
			return err
		case <-restores:
			if datadir.Staged(u.machine.DataDir) {
				return nil
			}
		}
	}
}

// populate applies what the flags ask for. A manifest that is refused is an error; a deploy that fails is only told of.
func (u *upFlags) populate(ctx context.Context, cmd *cobra.Command, running *server.Machine, documents []*manifest.Document) error {
	if len(documents) == 0 && !u.demo {
		return nil
	}
	s, err := (&target{kubeconfig: running.Kubeconfig}).connect(cmd)
	if err != nil {
		return err
	}
	if u.logFormat == "json" {
		s.out = s.log // standard output has only the log
	}
	applied, err := s.apply(ctx, documents)
	if err != nil {
		return err
	}
	go func() {
		if err := (&waiting{wait: true, anyGeneration: true}).finish(ctx, s, applied...); err != nil && ctx.Err() == nil {
			fmt.Fprintln(s.log, inPlainWords(err))
		}
	}()
	if u.demo {
		return s.runDemo(ctx, running)
	}
	return nil
}

func shellQuote(word string) string {
	plain := func(r rune) bool {
		return r < 0x80 && (unicode.IsLetter(r) || unicode.IsDigit(r)) || strings.ContainsRune("/._-", r)
	}
	if strings.TrimFunc(word, plain) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
