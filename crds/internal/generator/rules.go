package generator

import (
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// rule is a CEL rule on the schema at a path, in which "[]" stands for a list's items.
type rule struct {
	path []string
	apiextensionsv1.ValidationRule
}

// unchanged refuses a change of the value that expression takes from its argument.
func unchanged(expression, fieldPath, remedy string, path ...string) rule {
	return rule{path, apiextensionsv1.ValidationRule{
		Rule:      fmt.Sprintf(expression, "self") + " == " + fmt.Sprintf(expression, "oldSelf"),
		FieldPath: fieldPath, Message: "cannot be changed; " + remedy,
	}}
}

// orElse is a field's value or its default. The API server cannot estimate the cost of orValue on a string.
func orElse(field, fallback string) string {
	return "(has(%[1]s." + field + ") && %[1]s." + field + " != '' ? %[1]s." + field + " : '" + fallback + "')"
}

const manyUnelected = "%[1]s.?electionBackend.orValue('') == 'None' && %[1]s.?replicas.orValue(1) > 1"

// rules repeat those checks of the webhook whose absence could destroy keys or start two masters.
var rules = map[string][]rule{
	v1alpha1.KindBackend: {
		unchanged(orElse("type", "Mooncake"), ".type", "create another backend instead", "spec"),
		unchanged("has(%s.managed)", "", "create another backend instead", "spec", "connection"),
		unchanged(orElse("medium", "DRAM"), ".medium", "add a group with another name instead", "spec", "connection", "managed", "members", "[]"),
		{[]string{"spec", "connection", "managed", "members", "[]"}, apiextensionsv1.ValidationRule{
			Rule:      "!has(self.localDisks) || !has(oldSelf.localDisks) || self.localDisks.all(d, oldSelf.localDisks.all(o, d.path == o.path))",
			FieldPath: ".localDisks",
			Message:   "the path cannot be changed; what the members wrote there would be left behind, so add a group with another name instead",
		}},
		// A backend that was stored like this without the webhook can still be edited in other ways.
		{[]string{"spec", "connection", "managed", "leader"}, apiextensionsv1.ValidationRule{
			Rule: fmt.Sprintf("!(%s) || oldSelf.hasValue() && %s && oldSelf.value().replicas >= self.replicas",
				fmt.Sprintf(manyUnelected, "self"), fmt.Sprintf(manyUnelected, "oldSelf.value()")),
			OptionalOldSelf: new(true), FieldPath: ".replicas",
			Message: "with electionBackend None every replica would serve, each with its own index; " +
				"keep one replica, or set electionBackend to Kubernetes or Supervisor",
		}},
		{[]string{"spec", "connection", "managed", "leader"}, apiextensionsv1.ValidationRule{
			Rule:      "self.?handover.orValue('') != 'KeepCache' || self.?electionBackend.orValue('') != 'None'",
			FieldPath: ".handover",
			Message: "only the supervisor can stop a master at its last snapshot, and know that no other has served since; " +
				"set electionBackend to Kubernetes in place of None, or set handover to None",
		}},
	},
	v1alpha1.KindPool: {unchanged("%s.backends", ".backends", "create another pool instead", "spec")},
	v1alpha1.KindBinding: {
		unchanged("%s.name", ".name", recreateBinding, "spec", "poolRef"),
		unchanged(orElse("name", "default"), ".name", recreateBinding, "spec", "domain"),
		unchanged("%s.?blockSize.orValue(0)", ".blockSize", recreateBinding, "spec", "domain"),
		unchanged(orElse("dtype", ""), ".dtype", recreateBinding, "spec", "domain"),
	},
}

const recreateBinding = "delete the Binding and create another"

func (r rule) addTo(s *schema, path []string) error {
	switch {
	case len(path) == 0:
		s.XValidations = append(s.XValidations, r.ValidationRule)
		return nil
	case path[0] == "[]":
		return r.addTo(s.Items.Schema, path[1:])
	}
	child, found := s.Properties[path[0]]
	if !found {
		return fmt.Errorf("the rule %q has no field %s", r.Rule, path[0])
	}
	err := r.addTo(&child, path[1:])
	s.Properties[path[0]] = child
	return err
}
