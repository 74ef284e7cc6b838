package webhook

import (
	"fmt"
	"strings"
	"testing"
)

func podWith(field string) string {
	return strings.Replace(podJSON, `"args":["qwen"]`, field, 1)
}

func TestAnObjectPastALimitGetsAShortRefusal(t *testing.T) {
	f := newSettledFixture(t)
	for name, field := range map[string]string{
		"objects": `"ports":[` + strings.Repeat("{},", 550_000) + `{}]`,
		"values":  `"args":[` + strings.Repeat(`"",`, maxValues) + `""]`,
		"depth":   `"future":` + strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth),
	} {
		response := f.create("/inject", "Pod", podWith(field))
		if response.Allowed || !strings.Contains(response.Result.Message, "takes up to") || len(response.Result.Message) > 300 {
			t.Errorf("%s: got %.500v", name, response)
		}
	}
}

func TestBracketsInAStringCountForNothing(t *testing.T) {
	field := `"args":["qwen","--chat-template=` + strings.Repeat(`\"{[,`, maxValues) + `"]`
	if response := newSettledFixture(t).create("/inject", "Pod", podWith(field)); !response.Allowed {
		t.Errorf("refused: %s", response.Result.Message)
	}
}

func TestThousandsOfFaultsMakeAShortRefusal(t *testing.T) {
	field := `"args":["qwen"` + strings.Repeat(`,"--kv-transfer-config=`+strings.Repeat("x", 100)+`"`, 5000) + `]`
	response := newSettledFixture(t).create("/inject", "Pod", podWith(field))
	if response.Allowed || response.Size() > 16<<10 {
		t.Errorf("allowed %t, in %d bytes", response.Allowed, response.Size())
	}
}

// BenchmarkInject has a usual Pod's variables and arguments, and ten and a hundred times as many.
func BenchmarkInject(b *testing.B) {
	f := newSettledFixture(b)
	for _, count := range []int{50, 500, 5000} {
		var args, env strings.Builder
		for i := range count {
			fmt.Fprintf(&args, `,"--option-%d=$(V%[1]d)"`, i)
			fmt.Fprintf(&env, `{"name":"V%d","value":"value"},`, i)
		}
		pod := strings.Replace(podWith(`"args":["qwen"`+args.String()+`]`), `"env":[`, `"env":[`+env.String(), 1)
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if response := f.create("/inject", "Pod", pod); !response.Allowed {
					b.Fatal(response.Result.Message)
				}
			}
		})
	}
}
