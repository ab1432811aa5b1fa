package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/culvert/culvert/cmd/culvert/internal/doctor"
	"github.com/culvert/culvert/cmd/culvert/internal/settings"
)

func doctorCommand() *cobra.Command {
	var f doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find out why players cannot connect",
		Long: `Check, from this machine, the broker, the clocks, and each relay's address, UDP and
TCP ports, certificates and packet size. Each failure comes with its likely cure,
and makes the exit status 1. Run it from where players are, outside the relays' network.

With CULVERT_API_KEY it also sends real messages through each transport.
With CULVERT_ADMIN_TOKEN it knows of every relay. It says what it did not check.`,
		Example: `  culvert doctor
  culvert doctor --broker https://203.0.113.7:7700 --broker-pin PIN`,
		Args: flagsOnly,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.printReport(cmd.Context(), cmd.OutOrStdout()) },
	}
	f.game.addTo(cmd.Flags())
	cmd.Flags().DurationVar(&f.timeout, "timeout", doctor.DefaultTimeout, "how long each check waits for an answer")
	return cmd
}

type doctorFlags struct {
	game    gameServerFlags
	timeout time.Duration
}

func (f *doctorFlags) printReport(ctx context.Context, out io.Writer) (err error) {
	if f.timeout <= 0 {
		return fmt.Errorf("--timeout %v leaves no time for an answer: give one such as 5s", f.timeout)
	}
	config := doctor.Config{
		BrokerURL: f.game.BrokerURL, BrokerPin: f.game.BrokerPin, AllowPlaintext: f.game.AllowPlaintext, Timeout: f.timeout,
	}
	if config.APIKey, err = settings.Secret(settings.APIKeyVariable); err != nil {
		return err
	}
	if config.AdminToken, err = settings.Secret(settings.BrokerAdminVariable); err != nil {
		return err
	}
	report, err := doctor.Examine(ctx, config)
	if err != nil {
		return err
	}
	if _, err := io.WriteString(out, settings.Secrets.Hide(report.String())); err != nil {
		return err
	}
	if failures := report.Count(doctor.Failed); failures > 0 {
		return fmt.Errorf("%d of the checks failed: each has its likely cure above", failures)
	}
	return nil
}
