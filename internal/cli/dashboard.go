package cli

import (
	"fmt"
	"os/exec"
	"runtime"

	"github.com/spf13/cobra"
)

func dashboardCommand() *cobra.Command {
	var (
		t    target
		open bool
		port uint16
	)
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Open the dashboard in a browser",
		Long: `Print the dashboard's link, which holds its token, and open it in a browser.
On a cluster, this forwards a port of this machine to a replica until Ctrl-C.`,
		Args: expectArgs(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			s, err := t.connect(cmd)
			if err != nil {
				return err
			}
			ctx, cancel := untilSignal(cmd.Context())
			defer cancel()
			a, err := s.admin(ctx, port)
			if err != nil {
				return err
			}
			// A browser sends the fragment to no server, so the token reaches no log.
			link := a.url + "/#token=" + a.token
			if t.namespace != "" {
				link += "&filter=" + t.namespace + "/"
			}
			if fmt.Fprintln(s.out, link); open {
				opener := map[bool]string{true: "open", false: "xdg-open"}[runtime.GOOS == "darwin"]
				if exec.Command(opener, link).Start() != nil {
					fmt.Fprintln(s.log, "Open that link in a browser.")
				}
			}
			if a.ended == nil {
				return nil
			}
			fmt.Fprintln(s.log, "Forwarding to a replica; press Ctrl-C to stop.")
			if err := <-a.ended; ctx.Err() == nil {
				return fmt.Errorf("the forwarding has ended (%w); run rouse dashboard again", err)
			}
			return nil
		},
	}
	t.addFlags(cmd)
	cmd.Flags().BoolVar(&open, "open", true, "start a browser")
	cmd.Flags().Uint16Var(&port, "port", 0, "the port to forward from, on a cluster (default: a free one)")
	return cmd
}
