package mooncake

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// The statuses of a segment that takes writes, and of one that a drain job has emptied.
const (
	SegmentOK      = "OK"
	SegmentDrained = "DRAINED"
)

// Segment is the memory that one client has mounted on the master.
type Segment struct {
	// ID is new with each start of a member. A Name can be listed twice after a quick restart.
	ID, Name string
	// Client is the id of the process that lends it.
	Client string
	// Endpoint is the host and port of the member's transfer engine.
	Endpoint         string
	Protocol, Status string
	SizeBytes        int64
	UsedBytes        int64
}

// Host is the address or host name of the segment's member, with an IP address in canonical form.
func (s Segment) Host() string { return Host(cmp.Or(s.Endpoint, s.Name)) }

// Host returns the host of a host:port pair as Mooncake writes them, which
// for IPv6 may or may not have brackets. An IP address comes back in canonical form.
func Host(endpoint string) string {
	host, _, err := net.SplitHostPort(endpoint)
	if err != nil {
		host = strings.Trim(endpoint, "[]")
		if colon := strings.LastIndexByte(host, ':'); colon > 0 && host == endpoint {
			if _, err := netip.ParseAddr(host[:colon]); err == nil {
				host = host[:colon]
			}
		}
	}
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Unmap().WithZone("").String()
	}
	return host
}

// Segments lists the mounted segments by name. Before 0.3.12 it fails with ErrUnsupported.
func (c *Client) Segments(ctx context.Context, address string) ([]Segment, error) {
	return call(ctx, c, request{method: http.MethodGet, address: address, path: "/get_segments_detail", limit: maxListingBytes}, parseSegments)
}

type segmentEntry struct {
	ID       string `json:"segment_id"`
	Name     string `json:"segment_name"`
	Client   string `json:"client_id"`
	Endpoint string `json:"te_endpoint"`
	Protocol string `json:"protocol"`
	Status   string `json:"status"`
	Size     uint64 `json:"size_bytes"`
	Used     uint64 `json:"allocator_used_bytes"`
}

// UnmarshalJSON refuses an entry as soon as it is read, so that a long list of
// empty objects cannot grow into many times its own size.
func (e *segmentEntry) UnmarshalJSON(data []byte) error {
	type fields segmentEntry
	if err := json.Unmarshal(data, (*fields)(e)); err != nil {
		return err
	}
	if e.ID == "" || e.Name == "" {
		return errors.New("a segment has no id or no name")
	}
	return nil
}

func parseSegments(body io.Reader) ([]Segment, error) {
	answer, err := decode[struct {
		Segments []segmentEntry `json:"segments"`
	}](body)
	if err != nil {
		return nil, err
	}
	if answer.Segments == nil {
		return nil, errors.New("segments is missing")
	}
	segments := make([]Segment, len(answer.Segments))
	for i, e := range answer.Segments {
		segments[i] = Segment{
			ID: printable(e.ID), Name: printable(e.Name), Client: printable(e.Client), Endpoint: printable(e.Endpoint),
			Protocol: printable(e.Protocol), Status: printable(e.Status),
			SizeBytes: signed(e.Size), UsedBytes: signed(e.Used),
		}
	}
	slices.SortFunc(segments, func(a, b Segment) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
	return segments, nil
}
