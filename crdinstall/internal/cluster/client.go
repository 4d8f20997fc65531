// Package cluster makes crdinstall's API calls: it reads and writes CRDs and
// their objects, and waits for the server. It decides nothing about a manifest.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/semaphore"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/reconcilekit/reconcilekit/internal/apierror"
	"github.com/reconcilekit/reconcilekit/internal/retry"
)

const (
	// maxInFlight bounds the requests of one client, but for those that have taken
	// longer than slowRequest. So no webhook holds up the CRDs of others.
	maxInFlight = 8
	slowRequest = 2 * time.Second
	// hungRequest is the least time in which the server gives up on a webhook.
	hungRequest = 10 * time.Second
)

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

// Client needs neither a scheme nor a REST mapper.
type Client struct {
	rest         rest.Interface
	dynamic      dynamic.Interface
	metadata     metadata.Interface
	fieldManager string
	waitTimeout  time.Duration
	slots        *semaphore.Weighted
	converts     bool // its requests may call a conversion webhook
}

// New returns a client that gives up each wait after waitTimeout.
func New(cfg *rest.Config, fieldManager string, waitTimeout time.Duration) (*Client, error) {
	cfg = dynamic.ConfigFor(cfg)
	cfg.QPS = cmp.Or(cfg.QPS, -1)
	if cfg.WarningHandler == nil && cfg.WarningHandlerWithContext == nil {
		cfg.WarningHandlerWithContext = warningLogger{}
	}
	plain, err := rest.UnversionedRESTClientFor(cfg)
	if err != nil {
		return nil, err
	}
	cfg.RateLimiter = plain.GetRateLimiter()
	partial, err := metadata.NewForConfigAndClient(cfg, plain.Client)
	return &Client{plain, dynamic.New(plain), partial, fieldManager, waitTimeout, semaphore.NewWeighted(maxInFlight), false}, err
}

// warningLogger keeps a migration from printing a deprecation for each request.
type warningLogger struct{}

func (warningLogger) HandleWarningHeaderWithContext(ctx context.Context, _ int, _, text string) {
	logr.FromContextOrDiscard(ctx).V(1).Info("Warning from the API server", "warning", text)
}

// send makes a request, and again after a transient failure, unless that was a
// long wait for a conversion. Each write carries a precondition, so any request
// may be sent twice.
func send[T any](ctx context.Context, c *Client, request func() (T, error)) (reply T, err error) {
	var sent time.Time
	again := func(err error) bool {
		return apierror.Transient(err) && (!c.converts || time.Since(sent) < hungRequest)
	}
	err = retry.OnError(ctx, backoff(7), again, func() (err error) {
		if err := c.slots.Acquire(ctx, 1); err != nil {
			return err
		}
		release := sync.OnceFunc(func() { c.slots.Release(1) })
		defer release()
		defer time.AfterFunc(slowRequest, release).Stop()
		sent = time.Now()
		reply, err = request()
		return err
	})
	return reply, err
}

func (c *Client) patchOptions(dryRun ...string) metav1.PatchOptions {
	return metav1.PatchOptions{FieldManager: c.fieldManager, DryRun: dryRun}
}

// getter is a resource of the dynamic or the metadata client.
type getter[T any] interface {
	Get(ctx context.Context, name string, opts metav1.GetOptions, subresources ...string) (T, error)
}

func get[T any](ctx context.Context, c *Client, from getter[T], name string) (T, error) {
	return send(ctx, c, func() (T, error) { return from.Get(ctx, name, metav1.GetOptions{}) })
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
