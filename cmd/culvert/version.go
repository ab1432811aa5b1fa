package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Long:    "Print Culvert's version, the Go release that built it, and the platform.",
		Example: "  culvert version",
		Args:    flagsOnly,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Println(versionLine())
			return err
		},
	}
}

// addVersionFlag gives every command --version.
func addVersionFlag(root *cobra.Command) {
	root.PersistentFlags().Bool("version", false, "print the version")
	root.SetVersionTemplate("{{.Version}}\n")
	root.Version = versionLine()
	for _, cmd := range root.Commands() {
		cmd.Version = root.Version
	}
}

func versionLine() string {
	version := "(devel)"
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		version = build.Main.Version
	}
	return fmt.Sprintf("culvert %s %s %s/%s", version, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
