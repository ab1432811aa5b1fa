package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/culvert/culvert/cmd/culvert/internal/settings"
	"github.com/culvert/culvert/cmd/culvert/internal/terminal"
	"github.com/culvert/culvert/internal/util/spelling"
)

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
