package cli

import (
	"errors"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/rouse-dev/rouse/api/serving"
	"github.com/rouse-dev/rouse/internal/server"
)

func serveCommand() *cobra.Command {
	var (
		f        serverFlags
		o        server.ReplicaOptions
		peerPort string
	)
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run one replica of Rouse in a cluster",
		Long:  "Run one replica of Rouse in a cluster. This is the command of the Pods that rouse install and the Helm chart make.",
		Args:  expectArgs(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if err := f.complete(cmd); err != nil {
				return err
			}
			if !o.Serving && !o.KEDA {
				return errNoHalf
			}
			ip := os.Getenv("POD_IP")
			o.Options, o.PodName, o.PodUID, o.PeerListen = f.Options, os.Getenv("POD_NAME"), types.UID(os.Getenv("POD_UID")), net.JoinHostPort(ip, peerPort)
			if o.Config, err = rest.InClusterConfig(); err != nil || ip == "" || o.PodName == "" {
				return errors.New("rouse serve runs in a Pod, with a service account, $POD_NAME and $POD_IP; use rouse install for a cluster, or rouse up for this machine")
			}
			// The API server's own fairness sets the pace, and a wake must not queue behind a rollout.
			o.Config.QPS, o.Config.WarningHandlerWithContext = -1, rest.NoWarnings{}
			ctx, cancel := untilSignal(cmd.Context())
			defer cancel()
			running, err := server.Serve(ctx, o)
			if ctx.Err() != nil && err != nil {
				return nil
			} else if err != nil {
				return err
			}
			o.Log.Info("Rouse is serving")
			select {
			case <-ctx.Done():
				o.Log.Info("stopping; requests may finish first")
			case err = <-running.Failed():
			}
			return errors.Join(err, running.Stop())
		},
	}
	f.addFlags(cmd, server.Options{
		Domain: serving.ClusterDomain, Listen: ":8080", ListenTLS: ":8443", PrivateListen: ":8081", AdminListen: ":7070", DrainTimeout: 10 * time.Minute,
	})
	addHalfFlags(cmd, &o.Serving, &o.KEDA)
	cmd.Flags().StringVar(&o.WebhookListen, "webhook-listen", ":9443", "the `address` for the API server's calls")
	cmd.Flags().StringVar(&peerPort, "peer-port", "7444", "the `port`, on $POD_IP, for the other replicas")
	cmd.Flags().DurationVar(&o.ShutdownDelay, "shutdown-delay", 10*time.Second, "how long a stop goes on taking connections, while load balancers let go of the Pod")
	return cmd
}

var errNoHalf = errors.New("--serving and --keda are both false, which leaves nothing to do")

func addHalfFlags(cmd *cobra.Command, serving, keda *bool) {
	cmd.Flags().BoolVar(serving, "serving", true, "serve Knative Serving's API")
	cmd.Flags().BoolVar(keda, "keda", true, "serve KEDA's API, whenever KEDA itself is not running")
}
