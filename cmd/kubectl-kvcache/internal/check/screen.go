package check

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/terminal"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const shownDifferences = 6

// screen escapes all that it is given to print, since containers have chosen it.
type screen struct{ *tabwriter.Writer }

func (s screen) line(cells ...string) {
	for i, cell := range cells {
		cells[i] = terminal.Escape(cell)
	}
	_, _ = fmt.Fprintln(s, strings.Join(cells, "\t"))
}

// Draw returns all but the warnings and the failures.
func (r *Report) Draw() string {
	var out strings.Builder
	s := screen{tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)}
	if len(r.Members) > 0 {
		s.line(fmt.Sprintf("Binding %s, from Pod %s on %s, with Mooncake %s", r.Binding, r.Pod, r.Node, cmp.Or(r.ClientVersion, "of an unknown release")))
		s.line()
		s.line("MEMBER", "NODE", "RESULT", "LATENCY", "PUT", "GET")
	}
	for _, m := range r.Members {
		latency := "-"
		if m.LatencySeconds > 0 {
			latency = fmt.Sprintf("%.2fms", m.LatencySeconds*1000)
		}
		s.line(cmp.Or(m.Segment, "any"), cmp.Or(m.Node, "-"), string(m.Result), latency, rate(m.PutBytesPerSecond), rate(m.GetBytesPerSecond))
	}
	if r.Engine != nil && r.Engine.Guarded {
		s.line()
		s.engine(r.Engine)
	}
	_ = s.Flush() // A strings.Builder cannot fail.
	return out.String()
}

func rate(bytes int64) string {
	if bytes == 0 {
		return "-"
	}
	return v1alpha1.SizeText(bytes) + "/s"
}

func (s screen) engine(e *Engine) {
	for _, client := range e.Clients {
		keys := "gives its keys no prefix"
		if client.SharesNothing != "" {
			keys = "gives its keys a random prefix"
		} else if client.Prefix != "" {
			keys = "starts its keys with " + client.Prefix
		}
		s.line(fmt.Sprintf("The guard runs in the %s client, and %s", client.Engine, keys))
		settings := map[string]string{}
		maps.Copy(settings, client.Facts)
		maps.Copy(settings, client.Naming)
		for _, name := range slices.Sorted(maps.Keys(settings)) {
			// The model's configuration is long, and is shown where it differs.
			if value := settings[name]; value != "false" && !strings.Contains(name, "config.") {
				s.line("", name, short(value))
			}
		}
	}
	s.line()
	s.line("Shares with " + cmp.Or(strings.Join(e.SharesWith, ", "), "no other Pod"))
	var seen [][]Difference
	for _, stranger := range e.DiffersFrom {
		alike := func(other []Difference) bool { return slices.Equal(other, stranger.Differences) }
		if slices.ContainsFunc(seen, alike) {
			continue
		}
		seen = append(seen, stranger.Differences)
		var pods []string
		for _, other := range e.DiffersFrom {
			if alike(other.Differences) {
				pods = append(pods, other.Pod)
			}
		}
		s.strangers(pods, stranger.Differences)
	}
}

func (s screen) strangers(pods []string, differences []Difference) {
	s.line("Differs from " + strings.Join(pods, ", "))
	differences = slices.Clone(differences)
	slices.SortStableFunc(differences, func(a, b Difference) int {
		return cmp.Compare(strings.Count(a.Setting, "."), strings.Count(b.Setting, "."))
	})
	for _, d := range differences[:min(len(differences), shownDifferences)] {
		s.line("", d.Setting, short(d.Here)+" here", short(d.There)+" there")
	}
	if more := len(differences) - shownDifferences; more > 0 {
		s.line(fmt.Sprintf("  and %d more, which -o json has", more))
	}
}

func short(value string) string { return fmt.Sprintf("%.100s", cmp.Or(value, "unset")) }
