package kubelet

import (
	"hash/crc32"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/stubstore"
)

// mountSegments gives each serving master the segments of the running members. It tells a master
// only of a change, so a listing that a test has set by hand stays until then.
func (g *group) mountSegments() {
	masters := g.serving()
	var segments []stubstore.Segment
	for _, p := range g.sorted() {
		if componentOf(p.pod) != base.ComponentMember || !p.running || p.fault.NotReady || p.fault.Hang {
			continue
		}
		p.mounted = p.mounted || len(masters) > 0
		if !p.fault.NoSegment {
			segments = append(segments, p.segment())
		}
	}
	for _, p := range masters {
		if !slices.Equal(p.segments, segments) {
			p.segments = segments
			p.master.SetSegments(segments...)
		}
	}
}

func (p *process) segment() stubstore.Segment {
	environment := p.environment()
	name := environment["MOONCAKE_LOCAL_HOSTNAME"]
	if _, _, err := net.SplitHostPort(name); err != nil {
		name = base.HostPort(name, 12300+int(crc32.ChecksumIEEE([]byte(p.pod.UID))%2000))
	}
	size, _ := strconv.ParseInt(environment["MOONCAKE_GLOBAL_SEGMENT_SIZE"], 10, 64)
	return stubstore.Segment{
		ID: string(p.pod.UID) + "-" + strconv.Itoa(int(p.starts)), Name: name, Protocol: environment["MOONCAKE_PROTOCOL"], SizeBytes: size,
	}
}

// environment resolves the container's variables, with their field and $(NAME) references.
func (p *process) environment() map[string]string {
	fields := map[string]string{"status.podIP": p.ip, "status.hostIP": p.hostIP, "spec.nodeName": p.node, "metadata.name": p.pod.Name}
	resolved := map[string]string{}
	for _, variable := range p.pod.Spec.Containers[0].Env {
		value := variable.Value
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
			value = fields[from.FieldRef.FieldPath]
		}
		for name, earlier := range resolved {
			value = strings.ReplaceAll(value, "$("+name+")", earlier)
		}
		resolved[variable.Name] = value
	}
	return resolved
}
