package main

import (
	"io"
	"os"
)

// readFile gives read a file that the user has named, or stdin for "-", with its name for messages.
func readFile[T any](stdin io.Reader, name string, read func(name string, file io.Reader) (T, error)) (none T, _ error) {
	if name == "-" {
		return read("stdin", stdin)
	}
	file, err := os.Open(name) //nolint:gosec // Reading the file that the user names is the command's job.
	if err != nil {
		return none, err
	}
	defer func() { _ = file.Close() }()
	return read(name, file)
}
