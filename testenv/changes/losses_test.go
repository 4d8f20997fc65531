package changes

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

func TestAVersionLosesDataIfItGoesOrIfStorageMovesToANarrowerOne(t *testing.T) {
	const v1 = "{name: v1, storage: %t, schema: {openAPIV3Schema: {properties: {note: {type: string}}}}}"
	const v2 = "{name: v2, storage: true, schema: {openAPIV3Schema: {}}}"
	crds := func(conversion, versions string) (all []apiextensionsv1.CustomResourceDefinition) {
		require.NoError(t, yaml.UnmarshalStrict(fmt.Appendf(nil, "[{metadata: {name: a}, spec: {conversion: {strategy: %s}, versions: [%s]}}]", conversion, versions), &all))
		return all
	}
	old, both := crds("None", fmt.Sprintf(v1, true)), fmt.Sprintf(v1, false)+", "+v2
	require.Empty(t, lossesOf(old, old))
	require.Empty(t, lossesOf(old, crds("Webhook", both)))
	require.Regexp(t, `\.note is no longer in the schema.* storage version v2`, lossesOf(old, crds("None", both))[0].String())
	require.Contains(t, lossesOf(old, crds("Webhook", v2))[0].String(), "drops the version v1")
}
