package generator

import (
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const category = "kvcache"

type column = apiextensionsv1.CustomResourceColumnDefinition

// kind is what a CRD needs besides its schema.
type kind struct {
	name, plural, shortName string
	scope                   apiextensionsv1.ResourceScope
	scale                   *apiextensionsv1.CustomResourceSubresourceScale
	columns                 []column
}

func kinds() []kind {
	return []kind{{
		name: v1alpha1.KindBackend, plural: v1alpha1.ResourceBackends, shortName: "kvcb", scope: apiextensionsv1.ClusterScoped,
		scale: &apiextensionsv1.CustomResourceSubresourceScale{
			SpecReplicasPath:   ".spec.connection.managed.leader.replicas",
			StatusReplicasPath: ".status.leader.replicas",
		},
		columns: columns(
			text("Leader", ".status.leader.pod"),
			column{Name: "Standbys", Type: "integer", JSONPath: ".status.leader.standbys"},
			text("Capacity", ".status.capacity.totalText"),
			text("Used", ".status.capacity.usedText"),
			wide("Election", ".spec.connection.managed.leader.electionBackend"),
			wide("Endpoint", `.status.endpoints[?(@.name=="Client")].address`),
			wide("Image", ".status.leader.image"),
			wide("Member images", ".status.memberImagesText"),
		),
	}, {
		name: v1alpha1.KindPool, plural: v1alpha1.ResourcePools, shortName: "kvcp", scope: apiextensionsv1.ClusterScoped,
		columns: columns(
			text("Backend", ".spec.backends[0]"),
			text("Total", ".spec.quota.total"),
			text("Used", ".status.usage.totalText"),
			wide("Endpoint", ".status.clientEndpoint"),
		),
	}, {
		name: v1alpha1.KindBinding, plural: v1alpha1.ResourceBindings, shortName: "kvcpb", scope: apiextensionsv1.NamespaceScoped,
		columns: columns(
			text("Pool", ".spec.poolRef.name"),
			text("Domain", ".spec.domain.name"),
			text("Ceiling", ".spec.quota.ceiling"),
			text("Granted", ".status.effectiveQuotaText"),
			text("Used", ".status.usageText"),
		),
	}}
}

func text(name, path string) column { return column{Name: name, Type: "string", JSONPath: path} }

func wide(name, path string) column {
	return column{Name: name, Type: "string", JSONPath: path, Priority: 1}
}

// columns puts a kind's own columns between those that all kinds have.
func columns(own ...column) []column {
	all := append([]column{text("Phase", ".status.phase")}, own...)
	return append(all,
		column{Name: "Age", Type: "date", JSONPath: ".metadata.creationTimestamp"},
		wide("Message", ".status.phaseMessage"))
}

// manifest is a CustomResourceDefinition without the empty status that its own type would print.
type manifest struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta                            `json:"metadata"`
	Spec            apiextensionsv1.CustomResourceDefinitionSpec `json:"spec"`
}

func (k kind) schema(defs definitions) (*schema, error) {
	name, err := defs.ownName(k.name)
	if err != nil {
		return nil, err
	}
	root, err := defs.inline(name)
	if err != nil {
		return nil, err
	}
	tidy(&root)
	root.Properties["metadata"] = schema{Type: "object"}
	for name, description := range map[string]string{
		"apiVersion": "APIVersion is " + v1alpha1.SchemeGroupVersion.String() + ".",
		"kind":       "Kind is " + k.name + ".",
	} {
		root.Properties[name] = schema{Type: "string", Description: description, MaxLength: new(int64(scalarMaxLength))}
	}
	// Without an observedGeneration, kstatus calls an object ready before the operator has seen it.
	status := root.Properties["status"]
	status.Default = &apiextensionsv1.JSON{Raw: []byte(`{"observedGeneration":-1}`)}
	root.Properties["status"] = status
	for _, r := range rules[k.name] {
		if err := r.addTo(&root, r.path); err != nil {
			return nil, err
		}
	}
	// The chart's downgrade policy reads this mark. A patch can replace the schema and leave the labels as they are.
	root.Title = k.name + "_format3"
	return &root, nil
}

func (k kind) assemble(defs definitions) (*manifest, error) {
	root, err := k.schema(defs)
	if err != nil {
		return nil, err
	}
	return &manifest{
		TypeMeta: metav1.TypeMeta{APIVersion: apiextensionsv1.SchemeGroupVersion.String(), Kind: "CustomResourceDefinition"},
		Metadata: metav1.ObjectMeta{
			Name:   k.plural + "." + v1alpha1.GroupName,
			Labels: map[string]string{"app.kubernetes.io/part-of": "kvcache-operator"},
		},
		Spec: apiextensionsv1.CustomResourceDefinitionSpec{
			Group: v1alpha1.GroupName,
			Scope: k.scope,
			Names: apiextensionsv1.CustomResourceDefinitionNames{
				Kind: k.name, ListKind: k.name + "List", Singular: strings.ToLower(k.name), Plural: k.plural,
				ShortNames: []string{k.shortName}, Categories: []string{category},
			},
			Versions: []apiextensionsv1.CustomResourceDefinitionVersion{{
				Name: v1alpha1.SchemeGroupVersion.Version, Served: true, Storage: true,
				Schema: &apiextensionsv1.CustomResourceValidation{OpenAPIV3Schema: root},
				Subresources: &apiextensionsv1.CustomResourceSubresources{
					Status: &apiextensionsv1.CustomResourceSubresourceStatus{},
					Scale:  k.scale,
				},
				AdditionalPrinterColumns: k.columns,
			}},
		},
	}, nil
}
