// Package snapshot edits and moves the files to which a Mooncake master writes its index.
//
// The format is private to Mooncake, so anything unexpected in it is an error.
package snapshot

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Dir is a directory that a master writes snapshots to, or restores one from.
type Dir string

// latest returns the directory of the last snapshot that was completed, and removes all others: a
// master that cannot read a snapshot falls back to an older one.
func (d Dir) latest() (string, error) {
	markers, _ := filepath.Glob(filepath.Join(string(d), "*", "*", "latest.txt"))
	if len(markers) != 1 {
		return "", fmt.Errorf("the master left %d files latest.txt, and should leave one", len(markers))
	}
	content, err := os.ReadFile(markers[0])
	if err != nil {
		return "", err
	}
	root, id := filepath.Dir(markers[0]), strings.TrimSpace(string(content))
	entries, err := os.ReadDir(root)
	for _, entry := range entries {
		if err == nil && entry.IsDir() && entry.Name() != id {
			err = os.RemoveAll(filepath.Join(root, entry.Name()))
		}
	}
	return filepath.Join(root, id), err
}

// Clear leaves the directory empty.
func (d Dir) Clear() error {
	if err := os.RemoveAll(string(d)); err != nil {
		return err
	}
	return os.MkdirAll(string(d), 0o700)
}

// Tidy makes the latest snapshot fit to restore, and returns how many keys it then has. The space of
// unfinished puts stays unused until the given time, because their writers may still be sending.
func (d Dir) Tidy(releaseAt time.Time) (keys int64, _ error) {
	dir, err := d.latest()
	if err != nil {
		return 0, err
	}
	leaving, err := tidySegments(filepath.Join(dir, "segments"))
	if err != nil {
		return 0, fmt.Errorf("reading the snapshot's segments: %w", err)
	}
	index := indexEdit{leaving: leaving, releaseAt: releaseAt}
	if err := index.apply(filepath.Join(dir, "metadata")); err != nil {
		return 0, fmt.Errorf("reading the snapshot's keys: %w", err)
	}
	return index.keys, nil
}
