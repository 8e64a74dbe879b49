package main

import (
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/weir/weir/internal/gateway"
)

// show plays a drill on a scratch state that a dashboard shows, and then leaves
// that up until it is interrupted.
func (f *drillFlags) show(cmd *cobra.Command, play func() error) (err error) {
	if f.state == "" {
		if f.state, err = os.MkdirTemp("", "weir-drill-"); err != nil {
			return err
		}
		defer os.RemoveAll(f.state)
	}
	w, err := (&globals{state: f.state}).open(slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer w.Close()
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	gw, err := gateway.Start(ln, w, gateway.Options{ViewOnly: true})
	if err != nil {
		return err
	}
	defer gw.Close()

	fmt.Fprintf(cmd.ErrOrStderr(), "Watch it at %s/\n\n", gw.Address().URL)
	if err := play(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Fprintf(cmd.ErrOrStderr(), "\nThe dashboard stays at %s/ until Ctrl-C.\n", gw.Address().URL)
	<-ctx.Done()
	return nil
}
