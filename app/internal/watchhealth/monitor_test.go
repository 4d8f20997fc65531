package watchhealth

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// answer is a server that gives one status code, or cannot be reached if that is 0.
type answer int

func (a answer) RoundTrip(*http.Request) (*http.Response, error) {
	if a == 0 {
		return nil, errors.New("connection refused")
	}
	return &http.Response{StatusCode: int(a), Body: http.NoBody}, nil
}

func TestOnlyAWatchThatKeepsFailingFailsTheCheck(t *testing.T) {
	type request struct {
		url    string
		answer answer
	}
	const watch, list = "/pods?watch=true", "/pods?limit=500"
	for name, tc := range map[string]struct {
		requests []request
		ignored  bool
		want     string
	}{
		"one failure":                  {requests: []request{{watch, 500}}},
		"recovered":                    {requests: []request{{watch, 403}, {watch, 403}, {watch, 200}}},
		"a hook's lists":               {requests: []request{{list, 403}, {list, 403}}},
		"ignored":                      {requests: []request{{watch, 403}, {watch, 403}}, ignored: true},
		"unreachable":                  {requests: []request{{watch, 0}, {watch, 0}}, want: "/pods keeps failing: connection refused"},
		"may list but not watch":       {requests: []request{{watch, 403}, {list, 200}, {watch, 403}, {list, 200}}, want: "403 Forbidden"},
		"never gets past its list":     {requests: []request{{watch, 404}, {list, 404}}, want: "404 Not Found"},
		"another selector's succeeded": {requests: []request{{watch, 400}, {watch, 400}, {watch + "&labelSelector=a", 200}}, want: "400"},
	} {
		synctest.Test(t, func(t *testing.T) {
			var m Monitor
			ctx := context.Background()
			if tc.ignored {
				ctx = Ignore(ctx)
			}
			for _, r := range tc.requests {
				if resp, err := m.Wrap(r.answer).RoundTrip(httptest.NewRequestWithContext(ctx, http.MethodGet, r.url, nil)); err == nil {
					require.NoError(t, resp.Body.Close())
				}
				time.Sleep(persistent)
			}
			if tc.want == "" {
				require.NoError(t, m.Check(nil), name)
			} else {
				require.ErrorContains(t, m.Check(nil), tc.want, name)
			}
			time.Sleep(abandoned)
			require.NoError(t, m.Check(nil), "%s: its informer has stopped", name)
		})
	}
}
