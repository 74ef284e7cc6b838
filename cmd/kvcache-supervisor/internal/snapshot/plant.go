package snapshot

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/tinylib/msgp/msgp"
)

// Plant gives the latest snapshot, which must be of an empty master, one key that nobody has read for
// a long time. The key's value is said to be in a file, so it needs no member.
func (d Dir) Plant() error {
	dir, err := d.latest()
	if err != nil {
		return err
	}
	path := filepath.Join(dir, "metadata")
	encoded, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	fields, err := readMap(encoded)
	shards, shardsErr := field(fields, "shards")
	if err := errors.Join(err, shardsErr); err != nil {
		return err
	}
	no, zero, one := msgp.AppendBool(nil, false), number(0), number(1)
	replica := array(one, number(statusComplete), number(kindFile), array(text("/planted"), one))
	object := array(text("1-1"), zero, one, zero, no, zero, one, zero, replica, no, text(""))
	shard := mapOf(pair{text("metadata"), array(array(text("default"), text("planted"), object))})
	*shards = mapOf(pair{zero, msgp.AppendBytes(nil, compressor.EncodeAll(shard, nil))})
	return os.WriteFile(path, mapOf(fields...), 0o600)
}
