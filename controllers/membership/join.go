package membership

import (
	"net/netip"
	"slices"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
)

// client is the segments of one name. A transport may split a large segment into several.
type client struct {
	name  string
	bytes int64
}

// join finds the member behind each listed segment, by address.
func (a *assessment) join() {
	a.owners = map[string]*member{}
	members := map[string][]*member{}
	for _, g := range a.groups {
		for _, m := range slices.Concat(g.members, g.drained) {
			// A leader before 0.3.12 has no listing, which leaves readiness as the only sign of a mount.
			m.listed = a.snapshot.Segments.Unsupported() && m.ready() && (!m.container.Ready || objects.PodReady(m.pod))
			if address, err := netip.ParseAddr(m.pod.Status.PodIP); err == nil {
				members[address.String()] = append(members[address.String()], m)
			}
		}
	}
	if a.snapshot.Segments.Unsupported() {
		return
	}
	for host, clients := range clientsByHost(a.snapshot.Segments.Value) {
		a.pair(clients, members[host])
	}
}

func clientsByHost(segments []mooncake.Segment) map[string][]client {
	hosts := make(map[string][]client, len(segments))
	for _, segment := range segments {
		host := segment.Host()
		// The listing is sorted by name.
		if clients := hosts[host]; len(clients) > 0 && clients[len(clients)-1].name == segment.Name {
			clients[len(clients)-1].bytes += segment.SizeBytes
		} else {
			hosts[host] = append(clients, client{name: segment.Name, bytes: segment.SizeBytes})
		}
	}
	return hosts
}

// pair matches the clients at one address to the members there, of which the host network allows
// several. The listing does not name Pods, so size decides first, and no client counts twice.
func (a *assessment) pair(clients []client, members []*member) {
	for _, fits := range []func(client, *member) bool{
		func(c client, m *member) bool {
			return m.ready() && !m.leaving() && c.bytes == m.group.spec.CapacityPerMember.Value()
		},
		func(_ client, m *member) bool { return m.ready() && !m.leaving() },
		func(client, *member) bool { return true },
	} {
		for _, c := range clients {
			at := slices.IndexFunc(members, func(m *member) bool { return !m.listed && fits(c, m) })
			if at >= 0 && a.owners[c.name] == nil {
				a.owners[c.name], members[at].listed = members[at], true
			}
		}
	}
}
