package release

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReleasesAreInSemanticOrderAboveAnyOtherText(t *testing.T) {
	ranks := map[string]int{"": 0, "dev": 0, "v1.9.0-rc.1": 1, "v1.9.0": 2, "1.9.0+build": 2, "v1.10.0": 3}
	for a := range ranks {
		for b := range ranks {
			assert.Equal(t, cmp.Compare(ranks[a], ranks[b]), Compare(a, b), "%q and %q", a, b)
		}
	}
}
