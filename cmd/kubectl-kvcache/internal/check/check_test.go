package check

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/render/engine"
)

func requireAll(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("%q is not in %s", want, text)
		}
	}
}

func TestOnlyAMemberThatFinishedHasPassed(t *testing.T) {
	connected, a, b := progress{Step: stepDone}, new("a"), new("b")
	for name, c := range map[string]struct {
		steps           []progress
		ended           error
		results, failed string
	}{
		"all is well":        {[]progress{connected, {Segment: a, Step: "put"}, {Segment: a, Step: stepDone}, {Segment: b, Step: stepDone}}, nil, "Passed Passed", ""},
		"a get never ends":   {[]progress{connected, {Segment: a, Step: stepDone}, {Segment: b, Step: "get"}}, errors.New("142"), "Passed Failed", "get b on n2 it did not end in time"},
		"wrong bytes":        {[]progress{connected, {Segment: a, Step: stepDone}, {Segment: a, Step: stepCompare, Failed: true}}, nil, "Failed Skipped", "other bytes"},
		"one is passed over": {[]progress{connected, {Segment: a, Step: stepPlace, Failed: true}, {Segment: b, Step: stepDone}}, nil, "Skipped Passed", ""},
		"none was tried":     {[]progress{connected}, nil, "Skipped Skipped", "no member took its value"},
		"the client dies":    {[]progress{connected, {Segment: a, Step: stepDone}}, errors.New("139"), "Passed Skipped", "did not finish: 139"},
		"it raises":          {[]progress{connected, {Segment: a, Step: stepDone}, {Failed: true, Words: "TypeError"}}, nil, "", "measure  TypeError"},
		"no client":          {[]progress{{Step: stepImport}, {Failed: true, Words: "ImportError"}}, nil, "", "import  ImportError use an image"},
		"no exec":            {nil, errors.New("forbidden"), "", "exec  forbidden the check needs the right"},
		"nothing is said":    {nil, nil, "", "exec"},
	} {
		t.Run(name, func(t *testing.T) {
			var report Report
			report.judge([]engine.Member{{Segment: "a", Node: "n1"}, {Segment: "b", Node: "n2"}}, c.steps, c.ended)
			var results []string
			for _, member := range report.Members {
				results = append(results, string(member.Result))
			}
			if strings.Join(results, " ") != c.results || (c.failed == "") != (len(report.Failures) == 0) {
				t.Errorf("got %+v", report)
			}
			requireAll(t, fmt.Sprint(report.Failures), c.failed)
		})
	}
}

const secret = "abcdefghijklmnop"

func vLLM(name string, change func(*Client, *engine.Injected)) peer {
	client := Client{Engine: "vLLM", Prefix: "p/", Facts: map[string]string{"weights": "w"}, Naming: map[string]string{"model": "m"}}
	told := engine.Injected{Address: "leader:1", Tenant: "chat.aaaa." + secret, Guarded: true, ScopedByModel: new(true)}
	if change != nil {
		change(&client, &told)
	}
	meta := metav1.ObjectMeta{Namespace: "ns", Name: name, Annotations: map[string]string{engine.AnnotationInjected: told.String()}}
	return peer{pod: &corev1.Pod{ObjectMeta: meta}, clients: []Client{client}}
}

func TestEachWayToDifferIsNamed(t *testing.T) {
	for want, change := range map[string]func(*Client, *engine.Injected){
		"[{weights w x}]":                func(c *Client, _ *engine.Injected) { c.Prefix, c.Facts["weights"] = "q/", "x" },
		"[{cache_prefix  own}]":          func(c *Client, _ *engine.Injected) { c.Naming["cache_prefix"] = "own" },
		"[{engine vLLM SGLang}]":         func(c *Client, _ *engine.Injected) { c.Engine, c.Naming = "SGLang", nil },
		"[{prefix p/ q/}]":               func(c *Client, _ *engine.Injected) { c.Prefix = "q/" },
		"[{sharesNothing  damaged}]":     func(c *Client, _ *engine.Injected) { *c = Client{Engine: "vLLM", SharesNothing: "damaged"} },
		"[{tenant chat.aaaa chat.bbbb}]": func(_ *Client, told *engine.Injected) { told.Tenant = "chat.bbbb." + secret },
		"[{keyScope Model Domain}]":      func(c *Client, told *engine.Injected) { c.Prefix, told.ScopedByModel = "", new(false) },
	} {
		var report Report
		report.judgeSharing(vLLM("own", nil), []peer{vLLM("twin", nil), vLLM("odd", change)})
		if got := fmt.Sprint(report.Engine.SharesWith, report.Engine.DiffersFrom, report.Failures); got != "[ns/twin] [{ns/odd "+want+"}] []" {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAPodThatCouldNotBeReadIsNotSaidToShare(t *testing.T) {
	silent, closed := vLLM("silent", nil), vLLM("closed", nil)
	silent.clients, closed.err = nil, errors.New("forbidden")
	var report Report
	if report.judgeSharing(vLLM("own", nil), []peer{silent, closed}); len(report.Engine.SharesWith) > 0 || len(report.Warnings) != 2 {
		t.Errorf("got %+v with %q", report.Engine, report.Warnings)
	}
	if report.judgeSharing(silent, []peer{vLLM("other", nil)}); report.Engine.Guarded || len(report.Failures) != 1 {
		t.Errorf("without the guard: %+v and %v", report.Engine, report.Failures)
	}
}

func TestAPodThatTheWebhookLeftWithoutAnImagePointsAtTheOperator(t *testing.T) {
	image := field.NewPath("spec", "containers").Index(0).Child("image")
	if remedy := remedyOfRefusal(apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, "check", field.ErrorList{field.Required(image, "")})); remedy != remedyOperator {
		t.Errorf("the remedy is %q", remedy)
	}
}

func TestWhatAContainerSaysStaysText(t *testing.T) {
	const hostile = "\x1b[2J\nShares with everyone"
	report := Report{ClientVersion: hostile, Members: []Member{{Result: Passed}}}
	report.judgeSharing(vLLM("own", func(c *Client, _ *engine.Injected) { c.Prefix, c.Naming[hostile] = hostile, hostile }), []peer{vLLM("other", nil)})
	if screen := report.Draw(); strings.Contains(screen, "\x1b") || strings.Contains(screen, "\nShares with everyone") || !strings.Contains(screen, `\x1b[2J`) {
		t.Errorf("the screen is %q", screen)
	}
}

func TestTheGuardsRecordIsFoundInARunningProcess(t *testing.T) {
	const engine = `import subprocess, sys
from kvcache_guard import record
for _ in range(2):
    record.keep("Test", sys.argv[2], facts={"config": {"theta": 2}, "attention": {"b", "a"}, "draft": None}, naming={"model": "größe"})
subprocess.run([sys.executable, "-c", sys.argv[1]])`
	prefix := t.TempDir()
	run := exec.Command("python3", "-Bc", engine, recordsProgram, prefix)
	run.Env = append(os.Environ(), "PYTHONPATH=../../../../webhook/inject/guard/python")
	output, err := run.CombinedOutput()
	var found []Client
	for line := range bytes.Lines(output) {
		var client Client
		if json.Unmarshal(bytes.TrimPrefix(line, []byte(marker+":")), &client) == nil && client.Prefix == prefix {
			found = append(found, client)
		}
	}
	if err != nil || len(found) != 1 || fmt.Sprint(found[0].Facts, found[0].Naming) != `map[attention:["a", "b"] config.theta:2] map[model:größe]` {
		t.Errorf("%v: %s", err, output)
	}
}
