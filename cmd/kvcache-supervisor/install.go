package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/logstore"
)

func installCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "install DIR",
		Short: "Copy this program, and the etcd beside it, into DIR, for a container of another image to run",
		Args:  cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			if err := install(args[0]); err != nil {
				return fmt.Errorf("installing into %s: %w", args[0], err)
			}
			return nil
		},
	}
}

// install does without an etcd that the image lacks. Only a master with a log misses it, and its trial says so.
func install(dir string) error {
	self, err := os.Executable()
	if err == nil {
		err = copyProgram(self, dir, program)
	}
	if err != nil {
		return err
	}
	if err := copyProgram(filepath.Join(filepath.Dir(self), logstore.Program), dir, logstore.Program); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// copyProgram renames the copy into place, so that a repeated run neither fails on a running program
// nor leaves half of one.
func copyProgram(path, dir, name string) error {
	source, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	partial, err := os.CreateTemp(dir, "."+name)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(partial.Name()) }()

	_, err = io.Copy(partial, source)
	if err := errors.Join(err, partial.Chmod(0o555), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), filepath.Join(dir, name))
}
