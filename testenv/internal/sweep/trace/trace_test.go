package trace

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAReportShowsTheLinesAroundItsMarkAndCountsTheRest(t *testing.T) {
	var log Log
	var entries []*Entry
	for i := range 100 {
		entries = append(entries, log.Request("get "+strconv.Itoa(i)))
	}
	log.SetResult(entries[50], "200")
	log.Note("the end\nof it")

	around := log.Around(entries[50])
	require.True(t, strings.HasPrefix(around, "\n     (10 earlier)\n     get 10: no reply\n"), around)
	require.Contains(t, around, "\n  => get 50: 200\n")
	require.True(t, strings.HasSuffix(around, "get 75: no reply\n     (25 later)"), around)
	require.True(t, strings.HasSuffix(log.Around(nil), "get 99: no reply\n     -- the end"))
}
