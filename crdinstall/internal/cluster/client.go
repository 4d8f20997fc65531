// Package cluster makes crdinstall's API calls: it reads and writes CRDs and
// their objects, and waits for the server. It decides nothing about a manifest.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/jsonvalue"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
	"github.com/reconcilekit/reconcilekit/internal/retry"
)

// MaxInFlight bounds the requests of one client.
const MaxInFlight = 8

// The errors that callers act on. crdinstall exports the last four.
var (
	// ErrChanged means that a read has shown another CRD than the one that a
	// plan was made from.
	ErrChanged = errors.New("the CRD keeps changing; stop its other writer, or try again")
	// ErrNotServed means that a version is not served yet, or no longer.
	ErrNotServed = apierror.ErrNotServed
	// ErrWebhook means that a read failed which may have needed a conversion.
	ErrWebhook = errors.New("is the conversion webhook up?")

	ErrForbidden     = errors.New("a right is missing")
	ErrUninspectable = errors.New("cannot inspect the live objects")
	ErrNameConflict  = errors.New("name conflict")
	ErrTerminating   = errors.New("still terminating")
)

// Client sends plain JSON requests. It needs neither a scheme nor a REST mapper.
type Client struct {
	rest         rest.Interface
	fieldManager string
	waitTimeout  time.Duration
	slots        *semaphore.Weighted
}

// New returns a client that gives up each wait after waitTimeout.
func New(cfg *rest.Config, fieldManager string, waitTimeout time.Duration) (*Client, error) {
	cfg = dynamic.ConfigFor(cfg)
	if cfg.QPS == 0 {
		cfg.QPS = -1
	}
	if cfg.WarningHandler == nil && cfg.WarningHandlerWithContext == nil {
		cfg.WarningHandlerWithContext = warningLogger{}
	}
	c, err := rest.UnversionedRESTClientFor(cfg)
	return &Client{c, fieldManager, waitTimeout, semaphore.NewWeighted(MaxInFlight)}, err
}

// warningLogger keeps a migration from printing a deprecation for each request.
type warningLogger struct{}

func (warningLogger) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	logr.FromContextOrDiscard(ctx).V(1).Info("Warning from the API server", "warning", text)
}

// request is one API call. Each write carries a precondition, so any request
// may be sent twice.
type request struct {
	method string // GET by default
	path   string
	params map[string]string
	accept string
	body   jsonvalue.Object

	// Set by send: the bytes in the reply, and whether an attempt failed that
	// the server may have carried out.
	replySize int
	unsure    bool
}

// send makes the call, retries transient failures and decodes the reply.
func send[T any](ctx context.Context, c *Client, req *request) (*T, error) {
	var body, reply []byte
	if req.body != nil {
		var err error
		if body, err = json.Marshal(req.body); err != nil {
			return nil, err
		}
	}
	err := retry.OnError(ctx, backoff(7), apierror.Transient, func() (err error) {
		reply, err = c.attempt(ctx, req, body)
		req.unsure = req.unsure || apierror.Transient(err)
		return err
	})
	if err != nil {
		return nil, err
	}
	req.replySize = len(reply)
	out := new(T)
	if err := json.Unmarshal(reply, out); err != nil {
		return nil, fmt.Errorf("decode the reply from %s: %w", req.path, err)
	}
	return out, nil
}

func (c *Client) attempt(ctx context.Context, req *request, body []byte) ([]byte, error) {
	if err := c.slots.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.slots.Release(1)
	call := c.rest.Verb(cmp.Or(req.method, http.MethodGet)).AbsPath(req.path).SetHeader("Accept", cmp.Or(req.accept, "application/json"))
	for key, value := range req.params {
		if value != "" {
			call.Param(key, value)
		}
	}
	if body != nil {
		contentType := "application/json"
		if req.method == http.MethodPatch {
			contentType = "application/merge-patch+json"
		}
		call.SetHeader("Content-Type", contentType).Body(body)
		if req.method != http.MethodDelete {
			call.Param("fieldManager", c.fieldManager)
		}
	}
	result := call.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

// UntilCurrent calls try again while it fails because the CRD has moved on. Each
// such failure means that another writer has got further.
func UntilCurrent(ctx context.Context, try func() error) error {
	return retry.OnError(ctx, backoff(15), func(err error) bool { return errors.Is(err, ErrChanged) || errors.Is(err, ErrNotServed) }, try)
}

func backoff(attempts int) wait.Backoff {
	return wait.Backoff{Duration: 50 * time.Millisecond, Factor: 2, Jitter: 0.25, Cap: 2 * time.Second, Steps: attempts}
}

// poll calls done at intervals that grow to longest, until it is true or fails
// or the client's time for a wait is up.
func (c *Client) poll(ctx context.Context, longest time.Duration, done wait.ConditionWithContextFunc) (ended bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.waitTimeout)
	defer cancel()
	err = wait.Backoff{Duration: 10 * time.Millisecond, Factor: 1.5, Cap: longest, Steps: math.MaxInt}.DelayFunc().Until(ctx, true, true, done)
	return err != nil && ctx.Err() != nil, err
}
