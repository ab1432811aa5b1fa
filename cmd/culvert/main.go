// Command culvert runs brokers and relays for multiplayer games, and the tools to try them.
package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/culvert/culvert/cmd/culvert/internal/settings"
	"github.com/culvert/culvert/cmd/culvert/internal/terminal"
)

var stopSignals = []os.Signal{os.Interrupt, syscall.SIGTERM}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), stopSignals...)
	context.AfterFunc(ctx, stop) // a second signal kills the process, unless a relay is draining
	adoptMemoryLimit()
	// QUIC works with a stock system's buffers, and quic-go's line about them would be mixed into a command's output.
	_ = os.Setenv("QUIC_GO_DISABLE_RECEIVE_BUFFER_WARNING", "true") // it fails only for a malformed name
	root := rootCommand()
	args := acceptBlitzSyntax(root, os.Args[1:])
	root.SetArgs(args)
	if cmd, _, _ := root.Find(args); cmd.Flags().Lookup("log-level") != nil { // only servers have a log
		output = queuedStreams()
	}
	root.SetErr(output.stderr)
	settings.NoteSecrets()
	err := root.ExecuteContext(ctx)
	if refusal, ok := errors.AsType[*net.OpError](err); ok && refusal.Op == "listen" && errors.Is(err, os.ErrPermission) {
		err = fmt.Errorf("%w: a port below 1024 needs root or CAP_NET_BIND_SERVICE", err)
	}
	if err != nil {
		line := settings.HideInError(strings.ReplaceAll(err.Error(), "\n", "; "), args)
		fmt.Fprintln(output.stderr, "culvert:", terminal.Printable(line))
	}
	output.flush()
	if err != nil {
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "culvert",
		Short: "A self-hosted broker and relays for multiplayer games",
		Long: `Culvert carries players' voice, video and data, so that the game server need not.
A broker issues single-use tickets, and players spend them on a relay.
A relay also runs Blitz Relay's rooms. Given flags and no command, or only
Blitz Relay's variables, culvert runs "culvert relay".

Every flag can also be set as CULVERT_<FLAG>: --pipe-port is CULVERT_PIPE_PORT.
A secret comes from its variable NAME, or from the file that NAME_FILE names.`,
		Example:            "  culvert dev",
		SilenceErrors:      true,
		SilenceUsage:       true,
		DisableSuggestions: true, // they take several lines
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			warnOfUnknownVariables(cmd)
			return settings.FillFlags(cmd.Flags())
		},
	}
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(devCommand(), serveCommand(), brokerCommand(), relayCommand(),
		keygenCommand(), secretsCommand(), tokenCommand(), pipeCommand(), sendCommand(), receiveCommand(), playCommand(), recordCommand(),
		regionsCommand(), benchCommand(), doctorCommand(), healthCommand(), versionCommand())
	addVersionFlag(root)
	return root
}

// flagsOnly refuses arguments. The likeliest is the value of a switch, as in "--send false".
func flagsOnly(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("unexpected argument %q: %s takes only flags, and a switch is turned off as --name=false",
			args[0], cmd.CommandPath())
	}
	return nil
}
