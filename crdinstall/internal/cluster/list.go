package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconcilekit/reconcilekit/crdinstall/internal/crd"
)

// A page is bounded in objects, and in bytes unless it has just one. The first
// is small, since the server may take long over large objects.
const firstPage, pageSize, pageBytes = 16, 250, 4 << 20

// The forms in which a list can be asked for.
const (
	asWhole    = "application/json"
	asTable    = "application/json;as=Table;g=meta.k8s.io;v=v1"
	asMetadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// page leaves its items encoded, as a decoded one takes many times the memory.
type page struct {
	Metadata metav1.ListMeta                `json:"metadata"`
	Items    []json.RawMessage              `json:"items"`
	Columns  []metav1.TableColumnDefinition `json:"columnDefinitions"`
	size     int
}

// list yields every object, or ends with an error. It calls check, if there is
// one, between reading a page and yielding its objects.
func list[T any](ctx context.Context, s Objects, form string, check func(context.Context) error) iter.Seq2[*T, error] {
	return func(yield func(*T, error) bool) {
		for limit, token := firstPage, ""; ; {
			p, err := s.page(ctx, form, limit, token)
			if err == nil && len(p.Items) > 0 && check != nil {
				err = check(ctx)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			for _, item := range p.Items {
				o := new(T)
				if !yield(o, json.Unmarshal(item, o)) {
					return
				}
			}
			if token = p.Metadata.Continue; token == "" {
				return
			}
			limit = max(1, min(pageSize, len(p.Items)*(pageBytes/2)/p.size))
		}
	}
}

// page reads at most limit objects, and fewer if those are too large. It goes
// on in a newer snapshot when one has expired, as the server offers.
func (s Objects) page(ctx context.Context, form string, limit int, token string) (p page, err error) {
	request := func() ([]byte, error) {
		r := s.resource()
		body, err := s.client.rest.Get().AbsPath("/apis", r.Group, r.Version, r.Resource).SetHeader("Accept", form).
			Param("limit", strconv.Itoa(limit)).Param("continue", token).Stream(ctx)
		if err != nil {
			return nil, err
		}
		defer func() { _ = body.Close() }()
		if limit == 1 {
			return io.ReadAll(body)
		}
		return io.ReadAll(io.LimitReader(body, pageBytes))
	}
	data, err := send(ctx, s.client, request)
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && status.Status().Continue != "" {
		token = status.Status().Continue
		data, err = send(ctx, s.client, request)
	}
	switch {
	case err != nil:
		return p, s.readError(err)
	case limit > 1 && len(data) == pageBytes:
		return s.page(ctx, form, max(1, limit/8), token)
	}
	p.size = len(data)
	err = json.Unmarshal(data, &p)
	return p, err
}

// each visits several objects at a time. It goes on after a failed visit until
// it has a few, so that one message names several objects.
func each[T any](ctx context.Context, objects iter.Seq2[T, error], visit func(T) error) error {
	var visits errgroup.Group
	visits.SetLimit(maxInFlight)
	var mu sync.Mutex
	var failures []error
	note := func(err error) (enough bool) {
		mu.Lock()
		defer mu.Unlock()
		if err != nil {
			failures = append(failures, err)
		}
		return len(failures) >= crd.SampleSize
	}
	for o, err := range objects {
		if note(err) || err != nil || ctx.Err() != nil {
			break
		}
		visits.Go(func() error {
			note(visit(o))
			return nil
		})
	}
	_ = visits.Wait() // no visit returns its failure
	if ctx.Err() != nil {
		return append(failures, ctx.Err())[0] // the others say the same
	}
	return errors.Join(failures...)
}
