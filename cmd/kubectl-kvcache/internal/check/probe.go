package check

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	utilnet "k8s.io/utils/net"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/render/engine"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

//go:embed python/probe.py
var probeProgram string

// orders has its twin in probe.py.
type orders struct {
	Address  string   `json:"address"`
	Protocol string   `json:"protocol"`
	Tenant   string   `json:"tenant"`
	Host     string   `json:"host"`
	Segments []string `json:"segments"`
	Seconds  int      `json:"seconds"`
}

// progress is a step that has begun or has failed. Without a segment it is the client's.
type progress struct {
	Segment *string `json:"segment"`
	Step    string  `json:"step"`
	Failed  bool    `json:"failed"`
	// Code is Mooncake's, and Words are Python's.
	Code    int    `json:"code"`
	Words   string `json:"words"`
	Version string `json:"version"`
	Figures
}

func (c Checker) probe(ctx context.Context, pod *corev1.Pod, roster engine.Roster, report *Report) {
	report.Pod, report.Node, report.StoreVersion = pod.Namespace+"/"+pod.Name, pod.Spec.NodeName, roster.Version
	if roster.Mounted < roster.Desired {
		report.Warnings = append(report.Warnings, fmt.Sprintf("only %d of %d members are mounted", roster.Mounted, roster.Desired))
	}
	members := roster.Members
	if len(members) == 0 {
		members = []engine.Member{{}}
		report.Warnings = append(report.Warnings, "no members are listed, so only one of the leader's choice is tried")
	}
	injected := engine.InjectedInto(pod)
	deadline, _ := ctx.Deadline()
	told := orders{
		Address: injected.Address, Protocol: injected.Protocol, Tenant: injected.Tenant, Host: pod.Status.PodIP,
		Seconds: max(int(time.Until(deadline).Seconds())-2, 1),
	}
	for _, address := range slices.Backward(pod.Status.PodIPs) {
		if utilnet.IsIPv6String(address.IP) == ptr.Deref(injected.IPv6, false) {
			told.Host = address.IP
		}
	}
	for _, member := range members {
		told.Segments = append(told.Segments, member.Segment)
	}
	input, _ := json.Marshal(told) // It has only strings and numbers.
	steps, err := runPython[progress](ctx, c, pod, probeProgram, input)
	report.judge(members, steps, err)
}

// judge goes by the last that was heard of the client and of each member. ended is why the program did not end well.
func (r *Report) judge(members []engine.Member, steps []progress, ended error) {
	client, last := progress{Step: stepExec}, map[string]progress{}
	for _, step := range steps {
		if step.Segment != nil {
			last[*step.Segment] = step
			continue
		}
		r.ClientVersion = cmp.Or(step.Version, r.ClientVersion)
		step.Step = cmp.Or(step.Step, client.Step)
		client = step
	}
	if client.Step == stepExec && ended != nil {
		client.Failed, client.Words = true, ended.Error()
	}
	if client.Words = tenants.Public(client.Words); client.Failed || client.Step != stepDone {
		r.Failures = append(r.Failures, r.failureOf(client))
		return
	}
	for _, member := range members {
		r.Members = append(r.Members, r.judgeMember(member, last[member.Segment]))
	}
	switch passed := slices.ContainsFunc(r.Members, func(m Member) bool { return m.Result == Passed }); {
	case len(r.Failures) > 0:
	case ended != nil:
		r.fail(stepMeasure, "the client did not finish: "+ended.Error(), remedyAgain)
	case !passed:
		r.fail(stepPlace, "no member took its value", remedyAgain)
	}
}

func (r *Report) judgeMember(member engine.Member, last progress) Member {
	name := member.Segment
	if member.Node != "" {
		name += " on " + member.Node
	}
	switch last.Step {
	case stepDone:
		return Member{member, Passed, last.Figures}
	case "":
		r.Warnings = append(r.Warnings, fmt.Sprintf("no time was left for member %s", name))
	case stepPlace:
		r.Warnings = append(r.Warnings, fmt.Sprintf("the leader put the value for member %s elsewhere: it is full, is moving its keys, or has just left", name))
	default:
		failure := r.failureOf(last)
		failure.Member = name
		r.Failures = append(r.Failures, failure)
		return Member{Member: member, Result: Failed}
	}
	return Member{Member: member, Result: Skipped}
}
