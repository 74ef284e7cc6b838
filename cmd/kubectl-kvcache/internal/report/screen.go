package report

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"strings"
	"text/tabwriter"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/kvcache-operator/kvcache-operator/cmd/kubectl-kvcache/internal/terminal"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const barWidth = 20

// Screen draws a report as text.
type Screen struct {
	Colour bool
	Now    time.Time
}

// Draw returns each backend, then the problems.
func (s Screen) Draw(report Report) string {
	var out strings.Builder
	if report.Bindings != nil {
		s.team(&out, report.Bindings)
	} else if len(report.Backends) == 0 {
		out.WriteString("No KVCacheBackend found.\n\n")
	}
	for _, backend := range report.Backends {
		s.backend(&out, backend)
	}
	if len(report.LessSafe) > 0 {
		fmt.Fprintf(&out, "%s\n", s.paint(yellow, "Less safe than the defaults"))
		for _, p := range report.LessSafe {
			fmt.Fprintf(&out, "  %s %s\n    %s\n", p.Kind, path.Join(p.Namespace, p.Name), oneLine(p.Message))
		}
		out.WriteString("\n")
	}
	if len(report.Problems) == 0 {
		out.WriteString("No problems.\n")
		return out.String()
	}
	fmt.Fprintf(&out, "%s\n", s.paint(red, "Problems"))
	for _, p := range report.Problems {
		name := strings.TrimPrefix(p.Namespace+"/"+p.Name, "/")
		fmt.Fprintf(&out, "  %s %s: %s (%s)\n    %s\n", p.Kind, name, p.Condition, p.Reason, oneLine(p.Message))
	}
	return out.String()
}

func (s Screen) backend(out *strings.Builder, b Backend) {
	fmt.Fprintf(out, "%s  %s\n", s.paint(bold, "Backend "+b.Name), s.phase(b.Phase))
	facts := [][]string{{"Endpoint", terminal.Escape(cmp.Or(b.Endpoint, "-"))}, {"Leader", terminal.Escape(s.leader(b))}}
	if !b.External && b.Leader != nil && b.Election.Mode().Elected {
		facts = append(facts, []string{"Standbys", fmt.Sprintf("%d of %d", b.Leader.Standbys, b.Replicas-1)})
	}
	if b.Leader != nil && b.Leader.Image != "" {
		facts = append(facts, []string{"Image", terminal.Escape(b.Leader.Image)})
	}
	if b.Leader != nil && b.Leader.TemplateBehind {
		facts = append(facts, []string{"Template", fmt.Sprintf("the leader is on the earlier revision %d until an edit restarts it", b.Leader.TemplateRevision)})
	}
	if b.Handover != nil {
		facts = append(facts, []string{"Hand-over", oneLine(handover(b.Handover))})
	}
	if len(b.DrainedNodes) > 0 {
		facts = append(facts, []string{"Drained", terminal.Escape(strings.Join(b.DrainedNodes, ", "))})
	}
	for _, m := range b.Moves {
		facts = append(facts, []string{"Moving", terminal.Escape(fmt.Sprintf("%s from %s: %d keys moved, %d dropped, %s left",
			usage(bytes(&m.Moved), bytes(&m.Total)), m.NodeName, m.MovedKeys, m.DroppedKeys, duration.HumanDuration(m.Deadline.Sub(s.Now))))})
	}
	table(out, append(facts, []string{"Memory", usage(b.UsedBytes, b.CapacityBytes)}))

	groups := [][]string{{"GROUP", "DESIRED", "MOUNTED", "IMAGE", "UPDATED"}}
	for _, g := range b.Groups {
		updated := fmt.Sprint(g.Updated)
		if g.TemplateBehind {
			updated += fmt.Sprintf(", on the earlier template revision %d until an edit restarts them", g.TemplateRevision)
		}
		groups = append(groups, []string{g.Name, fmt.Sprint(g.Desired), fmt.Sprint(g.Mounted), terminal.Escape(cmp.Or(g.Image, "-")), updated})
	}
	pools := [][]string{{"POOL", "USAGE", "PHASE"}}
	var bindings []Binding
	for _, p := range b.Pools {
		pools = append(pools, []string{p.Name, usage(p.UsedBytes, &p.TotalBytes), s.phase(p.Phase)})
		bindings = append(bindings, p.Bindings...)
	}
	for _, rows := range [][][]string{groups, pools, s.bindings(bindings)} {
		if len(rows) > 1 {
			table(out, rows)
		}
	}
}

func (s Screen) bindings(bindings []Binding) [][]string {
	rows := [][]string{{"BINDING", "POOL", "DOMAIN", "GUARANTEED", "CEILING", "GRANT", "USAGE", "ENGINES", "REACHED FROM", "PHASE"}}
	for _, b := range bindings {
		rows = append(rows, []string{
			b.Namespace + "/" + b.Name, terminal.Escape(b.Pool), b.Domain, size(b.GuaranteedBytes), size(&b.CeilingBytes), size(b.GrantBytes),
			bar(b.UsedBytes, b.GrantBytes, barWidth/2) + size(b.UsedBytes), fmt.Sprint(len(b.Engines)), reach(b), s.phase(b.Phase),
		})
	}
	return rows
}

func reach(b Binding) string {
	switch b.Reach {
	case v1alpha1.ReachOwn:
		return strings.Join(append([]string{b.Namespace}, b.SharedWith...), ",")
	case v1alpha1.ReachBound:
		return "any bound namespace"
	case v1alpha1.ReachAnyone:
		return "anywhere"
	}
	return "-"
}

// team is the screen of someone who may read only a namespace's Bindings.
func (s Screen) team(out *strings.Builder, bindings []Binding) {
	if len(bindings) == 0 {
		out.WriteString("No KVCachePoolBinding found.\n\n")
		return
	}
	table(out, s.bindings(bindings))
	engines := [][]string{{"ENGINE", "BINDING"}}
	for _, b := range bindings {
		for _, pod := range b.Engines {
			engines = append(engines, []string{terminal.Escape(pod), b.Name})
		}
	}
	if len(engines) > 1 {
		table(out, engines)
	}
}

func (s Screen) leader(b Backend) string {
	switch {
	case b.External:
		return "external"
	case b.Leader == nil || b.Leader.Pod == "":
		return fmt.Sprintf("none serving (electionBackend %s)", b.Election)
	}
	text := b.Leader.Pod + " on " + b.Leader.Node
	if b.Leader.Since != nil {
		text += " for " + duration.HumanDuration(s.Now.Sub(b.Leader.Since.Time))
	}
	return fmt.Sprintf("%s (electionBackend %s)", text, b.Election)
}

func handover(h *v1alpha1.HandoverStatus) string {
	if !h.Kept || h.Duration == nil {
		return fmt.Sprintf("started empty (%s): %s", h.Reason, h.Message)
	}
	text := fmt.Sprintf("kept all %d keys, with no leader for %s", h.Keys, h.Duration.Duration)
	if h.Message != "" {
		text += ", after " + h.Message
	}
	if h.WritesWaitUntil != nil {
		text += "; no writes before " + h.WritesWaitUntil.UTC().Format(time.RFC3339)
	}
	return text
}

// table aligns all columns but the last, which alone may hold colour.
func table(out *strings.Builder, rows [][]string) {
	writer := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(writer, "  "+strings.Join(row, "\t"))
	}
	_ = writer.Flush() // A strings.Builder cannot fail.
	out.WriteString("\n")
}

func usage(used, total *int64) string {
	return fmt.Sprintf("%s%s of %s", bar(used, total, barWidth), size(used), size(total))
}

// bar is empty only at zero and full only at the limit.
func bar(used, total *int64, width int) string {
	if used == nil || total == nil || *total <= 0 {
		return ""
	}
	filled := min(max(int(math.Round(float64(*used)/float64(*total)*float64(width))), 1), width-1)
	if *used <= 0 {
		filled = 0
	} else if *used >= *total {
		filled = width
	}
	return "[" + strings.Repeat("#", filled) + strings.Repeat(".", width-filled) + "] "
}

func size(bytes *int64) string {
	if bytes == nil {
		return "-"
	}
	return v1alpha1.SizeText(*bytes)
}

// oneLine escapes a message that may have several lines, such as a container's last words.
func oneLine(message string) string {
	return terminal.Escape(strings.Join(strings.Fields(message), " "))
}

type style string

const (
	bold   style = "1"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
)

func (s Screen) phase(phase v1alpha1.Phase) string {
	colour := map[v1alpha1.Phase]style{v1alpha1.PhaseReady: green, v1alpha1.PhaseError: red}[phase]
	return s.paint(cmp.Or(colour, yellow), cmp.Or(string(phase), "Unknown"))
}

func (s Screen) paint(with style, text string) string {
	if !s.Colour {
		return text
	}
	return "\x1b[" + string(with) + "m" + text + "\x1b[0m"
}
