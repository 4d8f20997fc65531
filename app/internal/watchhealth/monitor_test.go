package watchhealth

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
)

// answer is a server that gives one status code, or cannot be reached if that is 0.
type answer int

const noWebhook answer = -1

func (a answer) RoundTrip(*http.Request) (*http.Response, error) {
	if a == 0 {
		return nil, errors.New("connection refused")
	}
	if a == noWebhook {
		return &http.Response{StatusCode: 500, Body: io.NopCloser(strings.NewReader(`{"message":"conversion webhook for Pod failed"}`))}, nil
	}
	return &http.Response{StatusCode: int(a), Body: http.NoBody}, nil
}

func TestOnlyAWatchThatKeepsFailingFailsTheCheck(t *testing.T) {
	type request struct {
		url    string
		answer answer
	}
	const watch, stream, list = "/pods?watch=true", "/pods?watch=true&sendInitialEvents=true", "/pods?limit=500"
	for name, tc := range map[string]struct {
		requests          []request
		ignored, converts bool
		want              string
	}{
		"one failure":                         {requests: []request{{watch, 500}}},
		"recovered":                           {requests: []request{{watch, 403}, {watch, 403}, {watch, 200}}},
		"a hook's lists":                      {requests: []request{{list, 403}, {list, 403}}},
		"ignored":                             {requests: []request{{watch, 403}, {watch, 403}}, ignored: true},
		"unreachable":                         {requests: []request{{watch, 0}, {watch, 0}}, want: "/pods keeps failing: connection refused"},
		"may list but not watch":              {requests: []request{{watch, 403}, {list, 200}, {watch, 403}, {list, 200}}, want: "403 Forbidden"},
		"never gets past its list":            {requests: []request{{watch, 404}, {list, 404}}, want: "404 Not Found"},
		"our webhook is needed":               {requests: []request{{watch, 0}, {watch, 0}, {watch, 429}, {list, noWebhook}, {list, 504}}, converts: true},
		"another's webhook is needed":         {requests: []request{{watch, 429}, {list, noWebhook}}, want: "500"},
		"a failure that is not for a webhook": {requests: []request{{watch, 500}, {list, 500}}, converts: true, want: "500"},
		"another selector's succeeded":        {requests: []request{{watch, 400}, {watch, 400}, {watch + "&labelSelector=a", 200}}, want: "400"},
	} {
		synctest.Test(t, func(t *testing.T) {
			cfg, m := New(&rest.Config{}, func() bool { return tc.converts })
			ctx := t.Context()
			if tc.ignored {
				ctx = Ignore(ctx)
			}
			for _, r := range tc.requests {
				if resp, err := cfg.WrapTransport(r.answer).RoundTrip(httptest.NewRequestWithContext(ctx, http.MethodGet, r.url, nil)); err == nil {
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
