package master

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// Policy names the tenant quota file. The zero value means that the master has none.
type Policy struct {
	// Source is the mounted, read-only policy.
	Source string
	// Link is the writable path that the master is told to use.
	Link string
}

// Relink points Link at Source. A master replaces the link with a file of its own at each quota
// change, and the next master must not start from that stale copy.
func (p Policy) Relink() error {
	if p.Link == "" {
		return nil
	}
	if err := os.Remove(p.Link); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("removing the last quota policy: %w", err)
	}
	if err := os.Symlink(p.Source, p.Link); err != nil {
		return fmt.Errorf("linking the quota policy: %w", err)
	}
	return nil
}
