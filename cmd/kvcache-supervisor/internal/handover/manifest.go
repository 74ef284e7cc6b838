package handover

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/election"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/oplog"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/snapshot"
)

// manifest describes an index on its way to another supervisor.
type manifest struct {
	// Term is the one whose end the snapshot shows. A rehearsal has none.
	Term     election.Term `json:"term"`
	Settings settings      `json:"settings"`
	Keys     int64         `json:"keys"`
	Digest   string        `json:"digest"`
	// Age is the time since the fence. A time of day would depend on two nodes' clocks.
	Age time.Duration `json:"age"`

	// The rest goes only with a log.
	Ending oplog.Ending `json:"ending,omitzero"`
	// Crashes counts the masters in a row that have died on it, and Cause says how the last one did.
	Crashes int    `json:"crashes,omitempty"`
	Cause   string `json:"cause,omitempty"`
}

// settings are those of a master's flags that change what its index means.
type settings struct {
	Tenants bool `json:"tenants"`
	Disks   bool `json:"disks"`
	// Log tells the method.
	Log bool `json:"log,omitempty"`
}

func settingsOf(command master.Command) settings {
	return settings{Tenants: command.Flag("enable_multi_tenants", "") == "true", Disks: command.Flag("enable_offload", "") == "true"}
}

var errOtherMethod = &problem{reasonVersionChanged, "Mooncake keeps its index as a snapshot up to 0.3.13 and as a log from 0.3.14, and neither version reads the other's"}

// validAfter is the rule on which the right bytes rest. A snapshot is valid only while no master has
// served since its fence, so only for the replica whose winning write replaced that very term.
func (m manifest) validAfter(replaced election.Term, own settings) error {
	switch {
	case m.Term.ID == "" || m.Term.ID != replaced.ID:
		return &problem{reasonSnapshotInvalid, "the snapshot is not of the term before this one, so another master may have served since"}
	case m.Term.Lease != replaced.Lease:
		return &problem{reasonSnapshotInvalid, "the Lease was deleted and made again, so another master may have served since the snapshot"}
	case m.Settings.Log != own.Log:
		return errOtherMethod
	case m.Settings != own:
		return &problem{reasonSettingsChanged, "multiTenancy or the presence of a disk tier has changed, so the old index does not apply"}
	}
	return nil
}

// newDigest covers the term too, so that no archive can pass under another's manifest.
func (m manifest) newDigest() hash.Hash {
	digest := sha256.New()
	_, _ = fmt.Fprintln(digest, m.Term.ID, m.Term.Lease)
	return digest
}

// pack turns a directory into an archive at path, and fills in Digest.
func (m *manifest) pack(dir snapshot.Dir, path string) error {
	archive, err := os.Create(path)
	if err != nil {
		return err
	}
	digest := m.newDigest()
	err = errors.Join(dir.Pack(io.MultiWriter(archive, digest)), archive.Close())
	m.Digest = hex.EncodeToString(digest.Sum(nil))
	return err
}

// unpack fails unless the archive is, to the last byte, the one that the manifest describes.
func (m manifest) unpack(archive io.Reader, dir snapshot.Dir) error {
	if err := dir.Clear(); err != nil {
		return err
	}
	digest := m.newDigest()
	archive = io.TeeReader(archive, digest)
	if err := dir.Unpack(archive); err != nil {
		return explain(err, reasonSnapshotInvalid, "the snapshot did not arrive whole")
	}
	if _, err := io.Copy(io.Discard, archive); err != nil || hex.EncodeToString(digest.Sum(nil)) != m.Digest {
		return &problem{reasonSnapshotInvalid, "the snapshot does not have the digest that its manifest states"}
	}
	return nil
}
