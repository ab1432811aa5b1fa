package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/culvert/culvert/cmd/culvert/internal/fleetsecrets"
)

func secretsCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:   "secrets",
		Short: "Make the secrets of a fleet, once",
		Long: `Make the secrets of a fleet, as files in the folders broker, relay, redis and game
under --dir. Each folder has only what that part needs.

A secret that is there already is kept, unless its own variable gives another.`,
		Example: "  culvert secrets --dir secrets",
		Args:    flagsOnly,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := require(need{dir != "", "--dir (where to keep the secrets)"}); err != nil {
				return err
			}
			pin, err := fleetsecrets.Keep(dir)
			if err != nil {
				return err
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), row("Broker pin", pin))
			return err
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "", "`DIR` that keeps the secrets")
	return cmd
}
