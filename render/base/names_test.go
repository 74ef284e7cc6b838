package base_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// A child that changes its name is a child that restarts.
func TestChildNamesArePinned(t *testing.T) {
	for got, want := range map[string]string{
		base.LeaderName("dram"):                  "dram-leader",
		base.PolicyName("dram"):                  "dram-policy",
		base.MemberName("dram", "default"):       "dram-member-default",
		base.LeaderName("7b.prod"):               "kv-7b-prod-30cfcd58e4-leader",
		base.LeaderName(strings.Repeat("a", 60)): strings.Repeat("a", 45) + "-f664ba3da3-leader",
		base.MemberName("a-member-b", "c"):       "a-member-b-6c53eaf6c1-member-c",
	} {
		if got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnyBackendAndGroupYieldValidDistinctNames(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	words := []string{"a", "7", "member", "leader", strings.Repeat("x", 19)}
	name := func(maxWords int, separators string) string {
		text := words[random.IntN(len(words))]
		for range random.IntN(maxWords) {
			text += string(separators[random.IntN(len(separators))]) + words[random.IntN(len(words))]
		}
		return text
	}
	origins := map[string]string{}
	claim := func(child, origin string) {
		if earlier, taken := origins[child]; taken && earlier != origin {
			t.Fatalf("%s and %s both yield %s", earlier, origin, child)
		}
		origins[child] = origin
	}
	for i := range 5000 {
		backend, group := name(1+i%12, "--."), name(3, "-")
		for _, child := range []string{base.LeaderName(backend), base.MemberName(backend, group)} {
			if problems := validation.IsDNS1035Label(child); len(problems) > 0 {
				t.Fatalf("%s: %v", child, problems)
			}
		}
		if problems := validation.IsValidLabelValue(base.BackendLabel(backend)); len(problems) > 0 {
			t.Fatalf("the label of %s: %v", backend, problems)
		}
		// The leader and the groups each have a NetworkPolicy, so their names must differ too.
		claim(base.LeaderName(backend), backend)
		claim(base.MemberName(backend, group), backend+"/"+group)
		claim("label "+base.BackendLabel(backend), backend)
	}
}
