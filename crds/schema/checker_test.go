package schema_test

import (
	"strings"
	"testing"

	"github.com/kvcache-operator/kvcache-operator/crds/schema"
)

func backend(metadata, managed string) string {
	return `{"apiVersion":"kvcache-operator.io/v1alpha1","kind":"KVCacheBackend","metadata":{` + metadata +
		`},"spec":{"connection":{"managed":{` + managed + `}}}}`
}

const (
	named  = `"name":"dram"`
	member = `"members":[{"capacityPerMember":"4Gi"}]`
)

func checker(t *testing.T) *schema.Checker {
	t.Helper()
	c, err := schema.NewChecker()
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestDefaultsFillAbsentAndNullBlocks(t *testing.T) {
	c := checker(t)
	for _, managed := range []string{member, `"leader":null,"scaleIn":null,` + member} {
		got, faults, err := c.Check(t.Context(), []byte(backend(named, managed)))
		if err != nil || len(faults) > 0 || !strings.Contains(string(got), `"multiTenancy":true`) {
			t.Errorf("%s: got %s, faults %v, error %v", managed, got, faults, err)
		}
	}
}

func TestAFaultNamesItsField(t *testing.T) {
	c := checker(t)
	for document, want := range map[string]string{
		backend(named, `"leader":{"highAvailability":{}},`+member):                            "spec.connection.managed.leader.highAvailability: Forbidden: unknown field",
		backend(named+`,"lables":{}`, member):                                                 "metadata.lables: Forbidden: unknown field",
		backend(`"name":"Dram"`, member):                                                      "metadata.name: Invalid value",
		backend(`"name":7`, member):                                                           "metadata: Invalid value",
		backend(``, member):                                                                   "metadata.name: Required value",
		backend(named, `"leader":{"replicas":6},`+member):                                     "leader.replicas: Invalid value: 6",
		backend(named, `"leader":{"electionBackend":"etcd"},`+member):                         "leader.electionBackend: Unsupported value",
		backend(named, `"members":[{}]`):                                                      "members[0].capacityPerMember: Required value",
		backend(named, `"members":[{"capacityPerMember":"4GB"}]`):                             `members[0].capacityPerMember: Invalid value: "4GB"`,
		backend(named, `"members":[{"capacityPerMember":"1e999999999"}]`):                     "members[0].capacityPerMember: Invalid value",
		backend(named, `"members":[{"capacityPerMember":"1Gi"},{"capacityPerMember":"2Gi"}]`): "members[1]: Duplicate value",
	} {
		_, faults, err := c.Check(t.Context(), []byte(document))
		if err != nil || len(faults) == 0 || !strings.Contains(faults.ToAggregate().Error(), want) {
			t.Errorf("%s: got faults %v and error %v, want %q", document, faults, err, want)
		}
	}
}

func TestWhatIsNotOneOfTheKindsIsAnError(t *testing.T) {
	c := checker(t)
	for _, document := range []string{``, `null`, `[]`, `{"apiVersion":"v1","kind":"Pod"}`, `{"kind":7}`} {
		if _, _, err := c.Check(t.Context(), []byte(document)); err == nil {
			t.Errorf("%q was accepted", document)
		}
	}
}
