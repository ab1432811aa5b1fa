package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/culvert/culvert/internal/control/token"
)

func keygenCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "keygen",
		Short: "Print a new signing key",
		Long: `Print a new Ed25519 signing key in PEM, for a broker's --signing-key.

Whoever has it can make tickets, so a new file that it goes to is made private.
The broker's pin is derived from it, so a new key means a new pin, unless the
old one is kept as --identity-key.`,
		Example: "  culvert keygen > signing.pem",
		Args:    flagsOnly,
		RunE: func(*cobra.Command, []string) error {
			if info, err := os.Stdout.Stat(); err == nil && info.Mode().IsRegular() && info.Size() == 0 {
				_ = os.Stdout.Chmod(0o600) // the shell made it readable by all; not every file system has modes
			}
			_, err := os.Stdout.Write(token.EncodeKey(token.GenerateKey()))
			return err
		},
	}
}
