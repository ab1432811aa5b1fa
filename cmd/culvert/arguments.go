package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/culvert/culvert/cmd/culvert/internal/settings"
	"github.com/culvert/culvert/cmd/culvert/internal/terminal"
	"github.com/culvert/culvert/internal/util/spelling"
)

// acceptBlitzSyntax rewrites a command line that was written for Blitz Relay, so that a studio can swap the binary
// and change nothing else.
func acceptBlitzSyntax(root *cobra.Command, args []string) []string {
	args = joinValues(args)
	if meansRelay(root, args) {
		return slices.Concat([]string{"relay"}, args)
	}
	return args
}

// meansRelay reports whether a line with no command asks for a server, and not for help.
func meansRelay(root *cobra.Command, args []string) bool {
	if len(args) == 0 {
		return settings.HasSecret(settings.ConnectionKeyVariable) || settings.HasSecret(settings.AdminTokenVariable)
	}
	if !strings.HasPrefix(args[0], "-") || args[0] == "--help" || args[0] == "-h" {
		return false
	}
	named, _, _ := root.Find(args) // relay reports stray words
	return named == root
}

var (
	colonAfterFlag = regexp.MustCompile(`^(--[a-z-]+|-[a-z]):`)
	trueOrFalse    = regexp.MustCompile(`^(?i:true|false)$`)
)

// joinValues turns "--port:7770" into "--port=7770", and "--disable-http False" into "--disable-http=false".
func joinValues(args []string) []string {
	const disableHTTP = "--disable-http"
	joined := make([]string, 0, len(args))
	for i := 0; i < len(args); i++ {
		arg := colonAfterFlag.ReplaceAllString(args[i], "$1=")
		if arg == disableHTTP && i+1 < len(args) && trueOrFalse.MatchString(args[i+1]) {
			i++
			arg += "=" + args[i]
		}
		if strings.HasPrefix(arg, disableHTTP+"=") {
			arg = strings.ToLower(arg)
		}
		joined = append(joined, arg)
	}
	return joined
}

func explainFlagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() == "" {
		if meant := spelling.Nearest(unknown.GetSpecifiedName(), flagNames(cmd)); meant != "" {
			err = fmt.Errorf("%w: did you mean --%s?", err, meant)
		}
	}
	return fmt.Errorf("%w (see %s --help)", err, cmd.CommandPath())
}

// warnOfUnknownVariables accepts every command's, since one shell or Compose file often serves several.
func warnOfUnknownVariables(cmd *cobra.Command) {
	for _, warning := range settings.UnknownVariables(flagNamesUnder(cmd.Root())) {
		cmd.PrintErrln("culvert: warning:", terminal.Printable(warning))
	}
}

func flagNames(cmd *cobra.Command) (names []string) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	return names
}

func flagNamesUnder(cmd *cobra.Command) []string {
	names := flagNames(cmd)
	for _, child := range cmd.Commands() {
		names = append(names, flagNamesUnder(child)...)
	}
	return names
}
