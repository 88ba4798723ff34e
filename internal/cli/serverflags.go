package cli

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rouse-dev/rouse/internal/server"
)

// serverFlags are those that up and serve share.
type serverFlags struct {
	server.Options
	verbose   bool
	logFormat string
	proxies   []string
}

func (f *serverFlags) addFlags(cmd *cobra.Command, defaults server.Options) {
	flags := cmd.Flags()
	flags.StringVar(&f.Domain, "domain", defaults.Domain, "Services answer at NAME.NAMESPACE.`domain`, unless config-domain says otherwise")
	flags.StringVar(&f.Listen, "listen", defaults.Listen, "the gateway's `address`")
	flags.StringVar(&f.ListenTLS, "listen-tls", defaults.ListenTLS, "the gateway's `address` for HTTPS")
	flags.StringVar(&f.PrivateListen, "private-listen", defaults.PrivateListen, "the `address` that also serves cluster-local hosts; a process gets it as $ROUSE_GATEWAY")
	flags.StringVar(&f.AdminListen, "admin-listen", defaults.AdminListen, "the `address` for /readyz, /healthz, /metrics and the dashboard")
	flags.StringSliceVar(&f.proxies, "trusted-proxies", nil, "the `addresses` or networks whose forwarding headers are believed")
	flags.IntVar(&f.MaxHeaderBytes, "max-header-bytes", 256<<10, "the limit on a request's headers")
	flags.DurationVar(&f.HeaderTimeout, "header-timeout", 10*time.Second, "how long a client may take to send them")
	flags.DurationVar(&f.DrainTimeout, "drain-timeout", defaults.DrainTimeout, "how long a stop waits for requests to end")
	flags.BoolVar(&f.Pprof, "pprof", false, "serve profiles at /debug/pprof/ on the admin listener")
	flags.StringVar(&f.logFormat, "log-format", "text", "the `format` of Rouse's own log: text or json")
	flags.StringVar(&f.Telemetry.AccessLog, "access-log", "", "a `file` for a line of JSON about each request, or - for standard output")
	flags.StringVar(&f.Telemetry.OTLPEndpoint, "otlp-endpoint", "", "the `URL` to send spans to, by OTLP over gRPC, as in http://localhost:4317")
	flags.Float64Var(&f.Telemetry.TraceRatio, "trace-ratio", 1, "the share of requests with no trace of their own that get spans")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "also log what the libraries say")
}

// complete checks the flags, and works out the options that follow from them.
func (f *serverFlags) complete(cmd *cobra.Command) error {
	if f.MaxHeaderBytes < 1 || f.HeaderTimeout <= 0 || f.DrainTimeout <= 0 {
		return errors.New("--max-header-bytes, --header-timeout and --drain-timeout must be more than 0")
	}
	for _, proxy := range f.proxies {
		network, err := netip.ParsePrefix(proxy)
		if address, notOne := netip.ParseAddr(proxy); notOne == nil {
			network, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return fmt.Errorf("--trusted-proxies %q is neither an address nor a network such as 10.0.0.0/8", proxy)
		}
		f.TrustedProxies = append(f.TrustedProxies, network)
	}
	if ratio := f.Telemetry.TraceRatio; !(ratio >= 0 && ratio <= 1) || cmd.Flags().Changed("trace-ratio") && f.Telemetry.OTLPEndpoint == "" {
		return errors.New("--trace-ratio must be from 0 to 1, and needs --otlp-endpoint")
	}
	var err error
	f.Log, err = newLog(cmd.OutOrStdout(), f.logFormat, f.verbose)
	return errors.Join(err, checkDomain(f.Domain))
}

func checkDomain(domain string) error {
	if len(validation.IsDNS1123Subdomain(domain)) > 0 {
		return fmt.Errorf("--domain %q is not a domain name in lower case, such as example.com", domain)
	}
	return nil
}

// untilSignal ends at the first SIGINT or SIGTERM, and leaves the next to kill the process.
func untilSignal(parent context.Context) (context.Context, context.CancelFunc) {
	// A reader of the log that goes away must not take the gateway with it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, restore := signal.NotifyContext(parent, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, restore)
	return ctx, restore
}
