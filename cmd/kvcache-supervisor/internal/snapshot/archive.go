package snapshot

import (
	"archive/tar"
	"errors"
	"io"
	"os"
	"path/filepath"
)

// Pack writes the directory as a tar archive.
func (d Dir) Pack(to io.Writer) error {
	archive := tar.NewWriter(to)
	return errors.Join(archive.AddFS(os.DirFS(string(d))), archive.Close())
}

// Unpack reads the files of a tar archive into the directory, and can write nowhere else.
func (d Dir) Unpack(from io.Reader) error {
	root, err := os.OpenRoot(string(d))
	if err != nil {
		return err
	}
	defer root.Close()
	for archive := tar.NewReader(from); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && header.Typeflag == tar.TypeReg {
			err = unpackFile(root, header.Name, archive)
		}
		if err != nil {
			return err
		}
	}
}

func unpackFile(root *os.Root, name string, content io.Reader) error {
	if err := root.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	file, err := root.Create(name)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
