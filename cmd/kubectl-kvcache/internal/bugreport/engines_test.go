package bugreport

import (
	"slices"
	"testing"
)

func TestOnlyTheCachesLinesAreTakenFromAnEnginesLog(t *testing.T) {
	guard, client := "kvcache-guard: shares nothing\n", "E0102 06:40:01.123456    17 client_service.cpp:88] Failed to get\n"
	log := "INFO non-default args: {'api_key': 'k'}\n(EngineCore pid=7) " + guard + "INFO Received request: a prompt\n" + client
	if got := cacheLine.FindAllString(log, -1); !slices.Equal(got, []string{guard, client}) {
		t.Errorf("got %q", got)
	}
}
