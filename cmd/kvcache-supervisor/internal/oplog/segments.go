package oplog

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"net"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
)

// The log has the keys, but not who lent the memory. A restored key can be neither read, evicted nor put again until its member
// mounts again, and a member may have died, or rightly decline to offer its memory twice. So the segments are kept beside the log,
// and mounted in their members' names. The master then drops a dead member as at any other time.

const (
	segmentsFile = "segments.json"
	// departedFor is how long a segment is remembered after it has gone, since the log may still have its keys.
	departedFor = 10 * time.Minute
)

// id is a UUID, which the admin port prints as two numbers.
type id [2]uint64

func (i id) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%d-%d", i[0], i[1]), nil }

func (i *id) UnmarshalText(text []byte) error {
	_, err := fmt.Sscanf(string(text), "%d-%d", &i[0], &i[1])
	return err
}

// segment has the admin port's names.
type segment struct {
	ID       id     `json:"segment_id"`
	Client   id     `json:"client_id"`
	Name     string `json:"segment_name"`
	Base     string `json:"base_address"`
	Size     uint64 `json:"size_bytes"`
	Endpoint string `json:"te_endpoint"`
	Protocol string `json:"protocol"`
	Status   string `json:"status"`
	// Departed is when the master was first seen without it, or letting go of it.
	Departed time.Time `json:"departed,omitzero"`
}

// segments is the content of segmentsFile.
type segments struct {
	sync.Mutex

	known map[id]segment
	saved []byte
}

func (s *Store) listSegments(ctx context.Context) ([]segment, error) {
	return segmentsAt(ctx, s.inner.AdminAddress)
}

func segmentsAt(ctx context.Context, address string) ([]segment, error) {
	answer, err := getJSON[struct {
		Segments []segment `json:"segments"`
	}](ctx, address, "/get_segments_detail")
	return answer.Segments, err
}

// AdminAddress is the master's own, behind the one that clients dial.
func (s *Store) AdminAddress() string { return s.inner.AdminAddress }

// HasLeavingMember reports whether any master, with a log or without, lists a segment that takes no puts.
func HasLeavingMember(ctx context.Context, adminAddress string) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	listed, _ := segmentsAt(ctx, adminAddress)
	return slices.ContainsFunc(listed, func(s segment) bool { return s.Status != "OK" })
}

// followSegments looks often after a mount. Keys in a segment that it has missed cost the whole cache.
func (s *Store) followSegments(ctx context.Context) {
	const often, seldom = 20 * time.Millisecond, time.Second
	for pause := seldom; ; {
		select {
		case <-ctx.Done():
			return
		case <-s.gate.mounted:
			pause = often
		case <-time.After(pause):
			pause = min(2*pause, seldom)
		}
		if err := s.saveSegments(ctx); err != nil && ctx.Err() == nil {
			s.Log.Warn("The list of segments could not be saved", "err", err)
		}
	}
}

func (s *Store) saveSegments(ctx context.Context) error {
	s.segments.Lock()
	defer s.segments.Unlock()
	listed, err := s.listSegments(ctx)
	if err != nil {
		return err
	}
	known := merge(s.segments.known, listed, time.Now())
	encoded, _ := json.Marshal(known) // It holds only text, numbers and the present time.
	if s.segments.known = known; bytes.Equal(encoded, s.segments.saved) {
		return nil
	}
	if err = master.ReplaceFile(s.path(segmentsFile), encoded); err == nil {
		s.segments.saved = encoded
	}
	return err
}

func merge(before map[id]segment, listed []segment, now time.Time) map[id]segment {
	all, mounted := map[id]segment{}, map[id]bool{}
	maps.Copy(all, before)
	for _, s := range listed {
		if mounted[s.ID] = s.Status == "OK"; !mounted[s.ID] && !before[s.ID].Departed.IsZero() {
			s.Departed = now.Truncate(time.Minute)
		}
		all[s.ID] = s
	}
	for key, s := range all {
		switch {
		case mounted[key]:
		case s.Departed.IsZero():
			s.Departed = now
			all[key] = s
		case now.Sub(s.Departed) > departedFor:
			delete(all, key)
		}
	}
	return all
}

// needed returns by client the segments that were mounted, and those that have gone but still have keys.
func needed(known map[id]segment, used map[string]float64) (map[id][]segment, error) {
	mounted, covered, byClient := map[string]bool{}, map[string]bool{}, map[id][]segment{}
	for _, s := range known {
		mounted[s.Name] = mounted[s.Name] || s.Departed.IsZero()
	}
	for _, s := range known {
		if s.Departed.IsZero() || used[s.Name] > 0 && !mounted[s.Name] {
			byClient[s.Client], covered[s.Name] = append(byClient[s.Client], s), true
		}
	}
	for name := range used {
		if !covered[name] {
			return nil, fmt.Errorf("the log has keys in segment %s, which joined as the last master ended", name)
		}
	}
	return byClient, nil
}

func (s *Store) remount(ctx context.Context, used map[string]float64) error {
	saved, err := os.ReadFile(s.path(segmentsFile))
	if err == nil {
		err = json.Unmarshal(saved, &s.segments.known)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("reading the list of segments: %w", err)
	}
	byClient, err := needed(s.segments.known, used)
	if err != nil {
		return err
	}
	return s.mount(ctx, byClient)
}

// Plant mounts a segment that nobody lends, which shows that this master understands the supervisor's calls.
func (s *Store) Plant(ctx context.Context) error {
	const name, size = "planted:1", 16 << 20
	return s.mount(ctx, map[id][]segment{{1, 1}: {{ID: id{2, 2}, Name: name, Base: strconv.Itoa(size), Size: size, Endpoint: name, Protocol: "tcp"}}})
}

func (s *Store) mount(ctx context.Context, byClient map[id][]segment) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.inner.RPCAddress)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var done []id
	pinged := time.Now()
	for client, segments := range byClient {
		body, err := remountArguments(client, segments)
		if err == nil {
			err = call(conn, "ReMountSegment", body)
		}
		// Each mount goes through the whole index, and meanwhile the members cannot speak for themselves.
		if done = append(done, client); time.Since(pinged) > time.Second {
			for _, client := range done {
				err = errors.Join(err, call(conn, "Ping", newArguments(typeID).id(client)))
			}
			pinged = time.Now()
		}
		if err != nil {
			return fmt.Errorf("mounting segment %s again: %w", segments[0].Name, err)
		}
	}
	return s.checkMounted(ctx, slices.Concat(slices.Collect(maps.Values(byClient))...))
}

func remountArguments(client id, segments []segment) (arguments, error) {
	body := newArguments(typeRemount).length(len(segments))
	for _, s := range segments {
		base, err := strconv.ParseUint(s.Base, 0, 64)
		if err != nil {
			return nil, err
		}
		if max(len(segments), len(s.Name), len(s.Endpoint), len(s.Protocol)) > math.MaxUint8 {
			return nil, errors.New("its member has more than 255 segments, or as long a name")
		}
		// The last is the host's id, which no allocation strategy of the operator's reads.
		body = body.id(s.ID).text(s.Name).number(base).number(s.Size).text(s.Endpoint).text(s.Protocol).text("")
	}
	return body.id(client), nil
}

func (s *Store) checkMounted(ctx context.Context, wanted []segment) error {
	listed, err := s.listSegments(ctx)
	mounted := merge(nil, listed, time.Now())
	for _, segment := range wanted {
		if _, found := mounted[segment.ID]; err == nil && !found {
			return fmt.Errorf("the master refused segment %s; the leader's log has its reason", segment.Name)
		}
	}
	return err
}
