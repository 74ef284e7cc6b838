package handover

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"strconv"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/election"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/snapshot"
)

// manifest describes a snapshot on its way to another supervisor.
type manifest struct {
	// Term is the one whose end the snapshot shows. A rehearsal has none.
	Term     election.Term `json:"term"`
	Settings settings      `json:"settings"`
	Keys     int64         `json:"keys"`
	Digest   string        `json:"digest"`
	// Age is the time since the fence. A time of day would depend on two nodes' clocks.
	Age time.Duration `json:"age"`
}

// settings are those of a master's flags that change what its index means.
type settings struct {
	Tenants bool `json:"tenants"`
	Disks   bool `json:"disks"`
}

func settingsOf(command master.Command) settings {
	return settings{Tenants: command.Flag("enable_multi_tenants", "") == "true", Disks: command.Flag("enable_offload", "") == "true"}
}

// validAfter is the rule on which the right bytes rest. A snapshot is valid only while no master has
// served since its fence, so only for the replica whose winning write replaced that very term.
func (m manifest) validAfter(replaced election.Term, own settings) error {
	switch {
	case m.Term.ID == "" || m.Term.ID != replaced.ID:
		return &problem{reasonSnapshotInvalid, "the snapshot is not of the term before this one, so another master may have served since"}
	case m.Term.Lease != replaced.Lease:
		return &problem{reasonSnapshotInvalid, "the Lease was deleted and made again, so another master may have served since the snapshot"}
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

// releaseTimeout is how long the master keeps the space of an abandoned put unused.
func releaseTimeout(command master.Command) time.Duration {
	const mooncakeDefault = 600
	seconds, _ := strconv.Atoi(command.Flag("put_start_release_timeout_sec", ""))
	if seconds <= 0 {
		seconds = mooncakeDefault
	}
	return time.Duration(seconds) * time.Second
}

// pack tidies a snapshot, turns it into an archive at path, and fills in Keys and Digest.
func (m *manifest) pack(dir snapshot.Dir, path string, release time.Duration) (err error) {
	defer func() { _ = os.RemoveAll(string(dir)) }()
	if m.Keys, err = dir.Tidy(time.Now().Add(release)); err != nil {
		return err
	}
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
