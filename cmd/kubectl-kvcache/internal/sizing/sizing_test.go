package sizing

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

// conversations returns a trace in which each request goes on from a part of an earlier one.
func conversations(seed uint64, requests int) (all [][]int, file []byte) {
	dice, next := rand.New(rand.NewPCG(seed, 0)), 0
	for range requests {
		request := []int{}
		if len(all) > 0 {
			earlier := all[max(0, len(all)-1-int(dice.ExpFloat64()*30))]
			request = append(request, earlier[:dice.IntN(len(earlier)+1)]...)
		}
		for range dice.IntN(12) {
			// Some traces have a block after more than one prefix.
			request, next = append(request, next-dice.IntN(9)/8*dice.IntN(next+1)), next+1
		}
		line, _ := json.Marshal(map[string]any{"timestamp": len(all), "hash_ids": request})
		all, file = append(all, request), append(append(file, line...), '\n')
	}
	return all, file
}

// simulate looks each prompt up as an engine does, and then stores it.
func simulate(requests [][]int, room int) (hits, blocks int) {
	var cache []int
	for _, request := range requests {
		leading := true
		for _, block := range request {
			at := slices.Index(cache, block)
			if leading = leading && at >= 0; leading {
				hits++
			}
			if at >= 0 {
				cache = slices.Delete(cache, at, at+1)
			}
			cache, blocks = append(cache, block), blocks+1
			cache = cache[max(0, len(cache)-room):]
		}
	}
	return hits, blocks
}

func TestOnePassAgreesWithACacheOfEachSize(t *testing.T) {
	for seed := range uint64(10) {
		requests, file := conversations(seed, 200)
		trace, err := ReadTrace(bytes.NewReader(file))
		if err != nil {
			t.Fatal(err)
		}
		curve := NewCurve(trace)
		for _, room := range []int{0, 1, 2, 7, 50, 300, 5000} {
			hits, blocks := simulate(requests, room)
			if got, want := curve.HitRate(int64(room)), float64(hits)/float64(blocks); got != want {
				t.Errorf("seed %d: %d blocks give %g, want %g", seed, room, got, want)
			}
		}
		best, enough := curve.HitRate(1<<40), curve.Reaching(95)
		if curve.HitRate(enough) < 0.95*best-1e-9 || curve.HitRate(enough-1) >= 0.95*best+1e-9 {
			t.Errorf("seed %d: %d blocks are not the fewest that give 95%% of %g", seed, enough, best)
		}
	}
}

type endless struct{}

func (endless) Read(into []byte) (int, error) {
	for i := range into {
		into[i] = ' '
	}
	return len(into), nil
}

func TestABadTraceIsRefusedByItsLine(t *testing.T) {
	const good = `{"hash_ids": [1, 18446744073709551615, -5]}` + "\r\n\n"
	for text, want := range map[string]string{
		"":                             "no request",
		good + `{"hash_ids": [1, 2`:    "line 3: \"{\\\"hash_ids\\\": [1, 2\" is not one whole JSON object",
		good + `{"hash_ids": [1.5]}`:   "line 3: hash_ids has 1.5",
		good + `{"hash_ids": [null]}`:  "line 3: hash_ids has null",
		good + `{"hash_ids": "1"}`:     "line 3: the request has no list hash_ids",
		good + `{"input_length": 512}`: "line 3: the request has no list hash_ids",
		`[{"hash_ids": [1]}]`:          "line 1:",
		"\x1f\x8b\x08\x00":             "uncompressed",
	} {
		if _, err := ReadTrace(strings.NewReader(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
	if _, err := ReadTrace(io.MultiReader(strings.NewReader(good), endless{})); !strings.Contains(fmt.Sprint(err), "line 3 is longer than") {
		t.Errorf("an endless line gives %v", err)
	}
}

func TestATokensSizeFollowsTheKindOfAttention(t *testing.T) {
	for config, want := range map[string]int64{
		`{"num_hidden_layers": 80, "num_attention_heads": 64, "num_key_value_heads": 8, "hidden_size": 8192, "head_dim": null}`:                     320 << 10,
		`{"num_hidden_layers": 32, "num_attention_heads": 32, "hidden_size": 4096}`:                                                                 512 << 10,
		`{"num_hidden_layers": 28, "num_attention_heads": 16, "num_key_value_heads": 8, "hidden_size": 1024, "head_dim": 128}`:                      112 << 10,
		`{"num_hidden_layers": 61, "num_attention_heads": 128, "num_key_value_heads": 128, "kv_lora_rank": 512, "qk_rope_head_dim": 64}`:            70272,
		`{"text_config": {"num_hidden_layers": 2, "layer_types": ["linear_attention", "full_attention"], "num_attention_heads": 1, "head_dim": 8}}`: 32,
		`{"num_hidden_layers": 2}`: 0, `{"num_hidden_layers": -2}`: 0, `{"n_layer": 12}`: 0, `model`: 0,
	} {
		if got, err := BytesPerToken(strings.NewReader(config)); got != want || (err != nil) != (want == 0) {
			t.Errorf("%s gives %d and %v, want %d", config, got, err, want)
		}
	}
}

func FuzzReadTrace(f *testing.F) {
	_, file := conversations(1, 5)
	f.Add(file)
	f.Add([]byte("\xff\xfe{\x00}\x00"))
	f.Fuzz(func(t *testing.T, file []byte) {
		trace, err := ReadTrace(bytes.NewReader(file))
		if err != nil {
			return
		}
		report := NewReport(trace, 512, 1024, nil)
		if last := report.Sizes[len(report.Sizes)-1]; last.HitRate != report.Best.HitRate || last.HitRate >= 1 || report.Draw() == "" {
			t.Errorf("the report is %+v", report)
		}
	})
}

func BenchmarkSize(b *testing.B) {
	for _, requests := range []int{30_000, 300_000} {
		_, file := conversations(1, requests)
		b.Run(fmt.Sprint(requests), func(b *testing.B) {
			for b.Loop() {
				trace, _ := ReadTrace(bytes.NewReader(file))
				NewCurve(trace)
			}
		})
	}
}
