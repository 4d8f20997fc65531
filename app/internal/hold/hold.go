// Package hold keeps one finalizer on each referenced object, for all its referrers.
//
// A referrer exists before it holds. A release takes the object's version, then lists the
// referrers on the server, and removes the finalizer only from that version. So a release
// can miss only a referrer that is newer than its list, and that one must stop it. In this
// process it does so through the entry that both lock. For other processes it changes the
// version, by adding the finalizer or by writing an annotation, the fence. It needs neither
// if a referrer that has done so has been one ever since, since any later list shows one of the two.
package hold

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconcilekit/reconcilekit/handler"
	"github.com/reconcilekit/reconcilekit/internal/apierror"
)

// maxRaces bounds the races that one Hold may lose.
const maxRaces = 10

// What a referrer may have to wait for.
var (
	ErrMissing     = errors.New("does not exist")
	ErrTerminating = errors.New("is being deleted")
)

// Config is what a Holder works with.
type Config struct {
	Client           client.Client
	Live             client.Reader
	Finalizer        string // also the key of the fence
	FormerFinalizers []string
	Kinds            map[schema.GroupKind]Kind
	Shared           bool // other controllers may release the same objects
	Referrers        Referrers
	Logger           logr.Logger
	// Observe is called before each write, and the function that it returns afterwards.
	Observe func(ctx context.Context, write string) (context.Context, func(failure error))
}

// Kind is a kind that may be referred to.
type Kind struct {
	Version  string
	Hold     bool // or else what an earlier release held is let go
	Optional bool
}

// Referrers knows the referring objects.
type Referrers interface {
	// Any reports whether the cache has a referrer of ref. If so, Holder.Dropped follows for it.
	Any(ref handler.Ref) bool
	// Refers reports whether the cache shows r as a referrer of ref at this moment, and at which generation.
	Refers(ctx context.Context, r Referrer, ref handler.Ref) (generation int64, ok bool)
	// Live returns those of refs that have a referrer on the server.
	Live(ctx context.Context, refs sets.Set[handler.Ref]) (sets.Set[handler.Ref], error)
}

// Referrer is an object that needs another.
type Referrer struct {
	Key        types.NamespacedName
	UID        types.UID
	Generation int64
	Counted    bool // the list of every other controller counts it
	Settled    bool // it was applied as it is, so it has stopped any release before
}

// unbrokenAt reports whether r, which refers to an object both at its own generation and at a later
// one, has done so all along. With one in between it may have named another, and a list missed it.
func (r Referrer) unbrokenAt(generation int64) bool { return generation <= r.Generation+1 }

// Holder is safe for concurrent use.
type Holder struct {
	Config

	mu      sync.Mutex
	entries map[handler.Ref]*entry
	pending sets.Set[handler.Ref] // they may have no referrer left
	work    chan struct{}         // pending has grown
}

// New returns a Holder, which releases nothing until Run is called.
func New(c Config) *Holder {
	return &Holder{Config: c, entries: map[handler.Ref]*entry{}, pending: sets.New[handler.Ref](), work: make(chan struct{}, 1)}
}

// Hold returns nil once ref will last as long as r refers to it. That takes no request
// if it did before. It fails with ErrMissing or ErrTerminating if r must wait.
func (h *Holder) Hold(ctx context.Context, r Referrer, ref handler.Ref) error {
	unlock, err := h.lock(ctx, ref)
	if err != nil {
		return err
	}
	defer unlock()
	if h.join(ctx, r, ref) {
		return nil
	}
	seen, err := h.read(ctx, ref)
	if err != nil {
		return err
	}
	err = h.hold(ctx, ref, seen, h.Shared && r.Counted && !r.Settled)
	if err == nil {
		h.admit(r, ref)
	}
	return err
}

func (h *Holder) hold(ctx context.Context, ref handler.Ref, seen *version, fence bool) (err error) {
	for range maxRaces {
		want := seen.Finalizers
		switch {
		case seen.UID == "":
			return ErrMissing
		case seen.DeletionTimestamp == nil: // or else no name can be added
			if !slices.Contains(want, h.Finalizer) || slices.ContainsFunc(want, h.isFormer) {
				want = append(h.withoutOurs(want), h.Finalizer)
			}
		case !h.isHeld(seen):
			return ErrTerminating
		case seen.Annotations[h.Finalizer] == releasedMark(seen): // and who marked it may have crashed
			return cmp.Or(h.remove(ctx, ref, seen), ErrTerminating)
		}
		var value *string
		if slices.Equal(want, seen.Finalizers) {
			if !fence {
				return nil
			}
			value = &seen.ResourceVersion
		}
		h.Check(ref) // the referrer may have gone by the time that the write is stored
		seen, err = h.write(ctx, "HoldReference", ref, seen, want, value)
		if !errors.Is(err, apierror.ErrRaced) {
			return err
		}
		fence = false // the other writer has changed the version for us
	}
	return fmt.Errorf("lost %d races: %w", maxRaces, err)
}

func (h *Holder) isFormer(name string) bool { return slices.Contains(h.FormerFinalizers, name) }

func (h *Holder) isOurs(name string) bool { return name == h.Finalizer || h.isFormer(name) }

func (h *Holder) isHeld(obj metav1.Object) bool {
	return slices.ContainsFunc(obj.GetFinalizers(), h.isOurs)
}

func (h *Holder) withoutOurs(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), h.isOurs)
}
