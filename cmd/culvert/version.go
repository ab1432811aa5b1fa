package main

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Long:    "Print Culvert's version and commit, the Go release that built it, and the platform.",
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
	build, ok := debug.ReadBuildInfo()
	if !ok {
		build = new(debug.BuildInfo)
	}
	return fmt.Sprintf("culvert %s %s %s/%s", versionOf(build), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

// versionOf adds the commit to the module's version. Go records it only in a build from a checkout.
func versionOf(build *debug.BuildInfo) string {
	version := cmp.Or(build.Main.Version, "(devel)")
	for _, setting := range build.Settings {
		if setting.Key == "vcs.revision" {
			version += fmt.Sprintf(" commit %.12s", setting.Value)
		}
	}
	return version
}
