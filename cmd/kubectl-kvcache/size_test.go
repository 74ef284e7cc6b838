package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

// Two prompts of two blocks take turns, so four blocks of room hit half of the time, and three never do.
const twoPrompts = `{"hash_ids": [0, 1]}
{"hash_ids": [2, 3]}
{"hash_ids": [0, 1]}
{"hash_ids": [2, 3]}
`

func TestSizeGivesEachQuotasHitRateHoweverTheTraceWasSaved(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(twoPrompts)
	for _, trace := range []string{twoPrompts, "\ufeff" + strings.ReplaceAll(twoPrompts, "\n", "\r\n\r\n"), strings.TrimSpace(twoPrompts), utf16} {
		stdout, stderr, _ := plugin(t, trace, "size", "--trace", "-", "--bytes-per-token", "2Ki", "--memory", "4Mi,3Mi", "-o", "json")
		var report struct {
			Sizes []struct{ Bytes, HitRate float64 }
		}
		err := json.Unmarshal([]byte(stdout), &report)
		if s := report.Sizes; err != nil || len(s) != 2 || s[0].Bytes != 4<<20 || s[0].HitRate != 0.5 || s[1].HitRate != 0 {
			t.Errorf("%q gives %s%s", trace, stdout, stderr)
		}
	}
	if stdout, _, _ := plugin(t, twoPrompts, "size", "--trace", "-", "--bytes-per-token", "2Ki"); !strings.Contains(stdout, "50.0%  ####") || !strings.Contains(stdout, "stops paying past 4Mi") {
		t.Errorf("the table is:\n%s", stdout)
	}
}

func TestSizeNamesWhatIsWrongWithItsInput(t *testing.T) {
	huge := filepath.Join(t.TempDir(), "huge.jsonl")
	if err := os.WriteFile(huge, nil, 0o600); err != nil || os.Truncate(huge, 1<<40) != nil {
		t.Fatal("making a sparse file", err)
	}
	for args, want := range map[string]string{
		"--trace - --model " + huge:                      "huge.jsonl: it is not a model's config.json",
		"--trace " + huge + " --bytes-per-token 1":       "larger than the limit of 256 MiB",
		"--trace - --bytes-per-token 0":                  "--bytes-per-token has",
		"--trace - --bytes-per-token 1 --memory 1Gi,5GB": `--memory has "5GB"`,
		"--trace - --bytes-per-token 1 --memory 5000m":   `--memory has "5000m"`,
		"--trace - --bytes-per-token 1 --block-size 0":   "--block-size is 0",
		"--trace - --bytes-per-token 1Ei":                "at most 128 GiB",
		"--trace -":                                      "bytes-per-token",
	} {
		if stdout, stderr, code := plugin(t, twoPrompts, append([]string{"size"}, strings.Fields(args)...)...); code != 1 || stdout != "" || !strings.Contains(stderr, want) {
			t.Errorf("%s exits with %d, and says %s%s", args, code, stdout, stderr)
		}
	}
}
