package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
)

func installCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "install DIR",
		Short: "Copy this program into DIR, for a container of another image to run",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := install(args[0]); err != nil {
				return fmt.Errorf("installing into %s: %w", args[0], err)
			}
			return nil
		},
	}
}

// install renames the copy into place, so that a repeated run neither fails on a running program
// nor leaves half of one.
func install(dir string) error {
	self, err := os.Open("/proc/self/exe")
	if err != nil {
		return err
	}
	defer func() { _ = self.Close() }()
	partial, err := os.CreateTemp(dir, "."+program)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(partial.Name()) }()

	_, err = io.Copy(partial, self)
	if err := errors.Join(err, partial.Chmod(0o555), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), filepath.Join(dir, program))
}
