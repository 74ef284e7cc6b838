package snapshot

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/tinylib/msgp/msgp"
	"k8s.io/apimachinery/pkg/util/sets"
)

// The index is a map of compressed shards, each with a list of [tenant, key, object].
const (
	entryObject = 2
	// An object is [client, start, size, lease, _, _, count, type, replicas..., ...].
	objectSize     = 2
	objectCount    = 6
	objectReplicas = 8
	// A replica is [id, status, kind, place], and its place in memory is [size, address, segment, ...].
	replicaStatus = 1
	replicaKind   = 2
	replicaPlace  = 3
	placeSegment  = 2
	// Discarded space is [release time, size, count, replicas...].
	discardedReplicas = 3

	statusComplete = 3
	kindMemory     = 0
	kindFile       = 1
)

// indexEdit removes what a restored master could never finish. A put that was under way would hold its
// memory for good, and keep its tenant from being deleted.
type indexEdit struct {
	// leaving has the encoded ids of segments that are gone from the snapshot.
	leaving   sets.Set[string]
	releaseAt time.Time

	keys      int64
	discarded []value
}

// apply holds one shard in memory at a time.
func (e *indexEdit) apply(path string) error {
	in, err := os.Open(path)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(path + ".tidy")
	if err != nil {
		return err
	}
	writer := msgp.NewWriter(out)
	if err := errors.Join(e.copyIndex(msgp.NewReader(in), writer), writer.Flush(), out.Close()); err != nil {
		return err
	}
	return os.Rename(out.Name(), path)
}

func (e *indexEdit) copyIndex(in *msgp.Reader, out *msgp.Writer) error {
	steps := []func(*msgp.Reader, *msgp.Writer) error{e.copyShards, e.copyDiscarded, copyValue}
	names := []string{"shards", "discarded_replicas", "replica_next_id"}
	if count, err := in.ReadMapHeader(); err != nil || int(count) != len(names) {
		return errors.Join(err, fmt.Errorf("the index should have the fields %q", names))
	}
	if err := out.WriteMapHeader(uint32(len(names))); err != nil {
		return err
	}
	for i, want := range names {
		if name, err := in.ReadString(); err != nil || name != want {
			return errors.Join(err, fmt.Errorf("the index has the field %q in place of %s", name, want))
		}
		if err := errors.Join(out.WriteString(want), steps[i](in, out)); err != nil {
			return err
		}
	}
	return nil
}

func copyValue(in *msgp.Reader, out *msgp.Writer) error {
	_, err := in.CopyNext(out)
	return err
}

func (e *indexEdit) copyShards(in *msgp.Reader, out *msgp.Writer) error {
	count, err := in.ReadMapHeader()
	if err := errors.Join(err, out.WriteMapHeader(count)); err != nil {
		return err
	}
	var compressed, shard []byte
	for range count {
		if err := copyValue(in, out); err != nil {
			return err
		}
		if compressed, err = in.ReadBytes(compressed); err != nil {
			return err
		}
		if shard, err = decompressor.DecodeAll(compressed, shard[:0]); err != nil {
			return err
		}
		if edited, err := e.editShard(shard); err != nil {
			return err
		} else if edited != nil {
			compressed = compressor.EncodeAll(edited, compressed[:0])
		}
		if err := out.WriteBytes(compressed); err != nil {
			return err
		}
	}
	return nil
}

// editShard returns nil if the shard can stay as it is.
func (e *indexEdit) editShard(shard value) (value, error) {
	fields, err := readMap(shard)
	list, listErr := field(fields, "metadata")
	if err := errors.Join(err, listErr); err != nil {
		return nil, err
	}
	entries, err := readArray(*list, 0)
	if err != nil {
		return nil, err
	}
	kept, changed := entries[:0], false
	for _, entry := range entries {
		edited, err := e.editEntry(entry)
		if err != nil {
			return nil, err
		}
		// An edit only ever removes something.
		if changed = changed || len(edited) != len(entry); edited != nil {
			kept = append(kept, edited)
		}
	}
	if e.keys += int64(len(kept)); !changed {
		return nil, nil
	}
	*list = array(kept...)
	return mapOf(fields...), nil
}

// editEntry returns nil for a key that has no complete replica.
func (e *indexEdit) editEntry(encoded value) (value, error) {
	entry, err := readArray(encoded, entryObject+1)
	if err != nil {
		return nil, err
	}
	object, err := readArray(entry[entryObject], objectReplicas)
	if err != nil {
		return nil, err
	}
	count, countErr := readInt(object[objectCount])
	size, sizeErr := readInt(object[objectSize])
	if err := errors.Join(countErr, sizeErr); err != nil || count < 0 || count > int64(len(object)-objectReplicas) {
		return nil, errors.Join(err, errors.New("a key's size or its count of replicas is out of place"))
	}
	end := objectReplicas + int(count)
	complete, unfinished, err := e.sortReplicas(object[objectReplicas:end])
	if err != nil {
		return nil, err
	}
	if n := int64(len(unfinished)); n > 0 {
		e.discarded = append(e.discarded, array(append([]value{number(e.releaseAt.UnixMilli()), number(size * n), number(n)}, unfinished...)...))
	}
	switch len(complete) {
	case 0:
		return nil, nil
	case int(count):
		return encoded, nil
	}
	object[objectCount] = number(int64(len(complete)))
	entry[entryObject] = array(slices.Replace(object, objectReplicas, end, complete...)...)
	return array(entry...), nil
}

// sortReplicas leaves out the replicas on segments that are gone.
func (e *indexEdit) sortReplicas(replicas []value) (complete, unfinished []value, _ error) {
	for _, encoded := range replicas {
		replica, err := readArray(encoded, replicaPlace+1)
		if err != nil {
			return nil, nil, err
		}
		status, statusErr := readInt(replica[replicaStatus])
		gone, goneErr := e.onLeavingSegment(replica)
		switch err := errors.Join(statusErr, goneErr); {
		case err != nil:
			return nil, nil, err
		case gone:
		case status == statusComplete:
			complete = append(complete, encoded)
		default:
			unfinished = append(unfinished, encoded)
		}
	}
	return complete, unfinished, nil
}

func (e *indexEdit) onLeavingSegment(replica []value) (bool, error) {
	if kind, err := readInt(replica[replicaKind]); err != nil || kind != kindMemory || len(e.leaving) == 0 {
		return false, err
	}
	place, err := readArray(replica[replicaPlace], placeSegment+1)
	return err == nil && e.leaving.Has(string(place[placeSegment])), err
}

// copyDiscarded adds the unfinished puts to the space that the master had already set aside.
func (e *indexEdit) copyDiscarded(in *msgp.Reader, out *msgp.Writer) error {
	var encoded msgp.Raw
	if err := encoded.DecodeMsg(in); err != nil {
		return err
	}
	earlier, err := readArray(encoded, 0)
	if err != nil {
		return err
	}
	for _, item := range earlier {
		fields, err := readArray(item, discardedReplicas)
		if err != nil {
			return err
		}
		complete, unfinished, err := e.sortReplicas(fields[discardedReplicas:])
		if err != nil {
			return err
		}
		if replicas := append(complete, unfinished...); len(replicas) > 0 {
			fields[discardedReplicas-1] = number(int64(len(replicas)))
			e.discarded = append(e.discarded, array(append(fields[:discardedReplicas], replicas...)...))
		}
	}
	_, err = out.Write(array(e.discarded...))
	return err
}
