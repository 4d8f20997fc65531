package watches

import (
	"net/http"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/internal/apirequest"
	"github.com/reconcilekit/reconcilekit/testenv/internal/sweep/wire"
)

// Rewind stands for an API server whose cache is stuck at a revision, until
// [Set.Release]. A list that accepts any version gets that one, and a watch from
// there is held. Reads that ask for the latest version get it, as in a cluster.
func (s *Set) Rewind(revision uint64) {
	s.locked(func() { s.rewound = strconv.FormatUint(revision, 10) })
}

// lastOfEachObject lets a rewound cache catch up in one move. Which of the versions
// in between the operator got to read would be left to chance.
func lastOfEachObject(events []metav1.WatchEvent) (kept []metav1.WatchEvent) {
	last, added := map[types.UID]int{}, map[types.UID]bool{}
	for i, e := range events {
		uid := wire.Decode(e.Object.Raw).UID
		last[uid], added[uid] = i, added[uid] || e.Type == "ADDED"
	}
	for i, e := range events {
		uid := wire.Decode(e.Object.Raw).UID
		if added[uid] && e.Type == "MODIFIED" {
			e.Type = "ADDED"
		}
		if last[uid] == i {
			kept = append(kept, e)
		}
	}
	return kept
}

// ChooseVersion decides which version answers a read that accepts any, and writes
// that into req. It returns a status if the read is to be refused instead.
func (s *Set) ChooseVersion(req *http.Request, read apirequest.Request) *metav1.Status {
	var old string
	s.locked(func() { old = s.rewound })
	query := req.URL.Query()
	streams := query.Has("sendInitialEvents")
	switch {
	case old != "" && streams:
		// A streamed list is never stale. Informers fall back to a plain one, as
		// they do on each server that has this feature turned off.
		return wire.Failure(read, http.StatusUnprocessableEntity, metav1.StatusReasonInvalid, "this server does not stream lists")
	case query.Get("resourceVersion") != "0" || (read.Verb == "watch" && !streams):
		return nil
	case old != "" && read.Verb == "list":
		query.Set("resourceVersion", old)
		query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchExact))
		query.Del("limit") // A server's cache ignores it, too.
	default:
		// The server's own cache may still show the run before this one.
		query.Del("resourceVersion")
		if !streams {
			query.Del("resourceVersionMatch")
		}
	}
	req.URL.RawQuery = query.Encode()
	return nil
}
