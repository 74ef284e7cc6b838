package snapshot

import (
	"bytes"
	"errors"
	"os"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// A segment is [id, name, base, size, endpoint, status, ...].
const (
	segmentName   = 1
	segmentStatus = 5
)

// The states of a segment. All later ones mean that it is being unmounted.
const (
	segmentOK       = 1
	segmentDraining = 2
	segmentDrained  = 3
)

// tidySegments leaves only segments in good order, since any other fails the whole restore. A drain
// is called off. It returns the encoded ids of the segments that were being unmounted, and are dropped.
func tidySegments(path string) (sets.Set[string], error) {
	compressed, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	encoded, err := decompressor.DecodeAll(compressed, nil)
	if err != nil {
		return nil, err
	}
	fields, err := readMap(encoded)
	mounted, mountedErr := field(fields, "ms")
	allocatable, allocatableErr := field(fields, "an")
	owners, ownersErr := field(fields, "cs")
	if err := errors.Join(err, mountedErr, allocatableErr, ownersErr); err != nil {
		return nil, err
	}
	leaving, err := settleSegments(mounted, allocatable)
	if err != nil {
		return nil, err
	}
	if err := disown(owners, leaving); err != nil {
		return nil, err
	}
	return leaving, os.WriteFile(path, compressor.EncodeAll(mapOf(fields...), nil), 0o600)
}

func settleSegments(mounted, allocatable *value) (sets.Set[string], error) {
	segments, segmentsErr := readMap(*mounted)
	names, namesErr := readArray(*allocatable, 0)
	if err := errors.Join(segmentsErr, namesErr); err != nil {
		return nil, err
	}
	var kept []pair
	leaving := sets.New[string]()
	for _, entry := range segments {
		segment, err := readArray(entry.value, segmentStatus+1)
		if err != nil {
			return nil, err
		}
		switch status, err := readInt(segment[segmentStatus]); {
		case err != nil:
			return nil, err
		case status == segmentOK:
			kept = append(kept, entry)
		case status == segmentDraining, status == segmentDrained:
			segment[segmentStatus] = number(segmentOK)
			kept = append(kept, pair{entry.key, array(segment...)})
			if !slices.ContainsFunc(names, func(name value) bool { return bytes.Equal(name, segment[segmentName]) }) {
				names = append(names, segment[segmentName])
			}
		default:
			leaving.Insert(string(entry.key))
		}
	}
	*mounted, *allocatable = mapOf(kept...), array(names...)
	return leaving, nil
}

// disown removes segments from the map of each client's segments.
func disown(owners *value, leaving sets.Set[string]) error {
	clients, err := readMap(*owners)
	if err != nil {
		return err
	}
	var kept []pair
	for _, client := range clients {
		ids, err := readArray(client.value, 0)
		if err != nil {
			return err
		}
		if ids = slices.DeleteFunc(ids, func(id value) bool { return leaving.Has(string(id)) }); len(ids) > 0 {
			kept = append(kept, pair{client.key, array(ids...)})
		}
	}
	*owners = mapOf(kept...)
	return nil
}
