package runner

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRepeatCommandQuotesForRegexpAndShell(t *testing.T) {
	require.Contains(t, RepeatCommand("TestX/it's/create_a.b_*#2"), `-run '^TestX$/^it'\''s$/^create_a\.b_\*#2$' `)
}
