package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"syscall"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/culvert/culvert/broker"
	"github.com/culvert/culvert/cmd/culvert/internal/terminal"
	"github.com/culvert/culvert/sdk"
)

func regionsCommand() *cobra.Command {
	var f regionsFlags
	cmd := &cobra.Command{
		Use:   "regions",
		Short: "Probe a broker's regions and rank them",
		Long: `Measure the round trip and loss from this machine to each region, as a player
would, and print the regions best first. It needs no key.`,
		Example: `  culvert regions
  culvert regions --broker https://203.0.113.7:7700 --broker-pin PIN --json`,
		Args: flagsOnly,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.printRanking(cmd.Context(), cmd.OutOrStdout()) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.query.BrokerURL, "broker", fmt.Sprintf("http://127.0.0.1:%d", broker.DefaultPort),
		"`URL` of the broker")
	flags.StringVar(&f.query.BrokerPin, "broker-pin", "", brokerPinUsage)
	flags.BoolVar(&f.query.AllowPlaintext, "plaintext", false, "allow an http:// broker off loopback")
	flags.StringVar(&f.query.Current, "current", "", "`ID` of a region to keep unless another is clearly better")
	flags.BoolVar(&f.json, "json", false, "print the ranking, regions and measurements as JSON")
	return cmd
}

type regionsFlags struct {
	query sdk.RegionQuery
	json  bool
}

func (f *regionsFlags) printRanking(ctx context.Context, out io.Writer) error {
	client := sdk.NewClient(sdk.Config{})
	defer client.Close()
	report, err := client.FindRegion(ctx, f.query)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return fmt.Errorf("%w: start a broker (culvert dev), or name one with --broker", err)
	case err != nil:
		return err
	case len(report.Ranking) == 0:
		return errors.New("no region has a relay that can take a match: start one with culvert relay")
	case f.json:
		err = json.NewEncoder(out).Encode(report)
	default:
		err = printRegionTable(out, report)
	}
	if err == nil && report.Best == "" {
		return errors.New("no region answered: check each relay's --public-host, and that its pipe port is open")
	}
	return err
}

func printRegionTable(out io.Writer, report sdk.RegionReport) error {
	names := map[string]string{}
	for _, region := range report.Regions {
		names[region.ID] = region.Name
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "REGION\tNAME\tSCORE\tREASON")
	for _, entry := range report.Ranking {
		score := fmt.Sprintf("%.1f", entry.Score)
		if entry.Unreached > 0 {
			score = "-"
		}
		fmt.Fprintln(table, terminal.Printable(entry.Region+"\t"+names[entry.Region]+"\t"+score+"\t"+entry.Reason))
	}
	return table.Flush()
}
