package store_test

import (
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// version reads "a5x" as the UID a, the resourceVersion 5 and the digest x.
func version(s string) *store.Version {
	if s == "none" {
		return nil
	}
	return &store.Version{
		Object:  &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: s, UID: types.UID(s[:1]), ResourceVersion: s[1:2]}},
		OwnerID: "owner", Owner: types.NamespacedName{Name: "owner"}, Watched: true, Digest: uint64(s[0])<<8 | uint64(s[2]),
	}
}

// play runs steps such as "event a1x". In "reply a1x: event a1x" the event comes
// while the request is under way.
func play(s *store.Store, steps string) {
	for step := range strings.SplitSeq(steps, ", ") {
		step, during, _ := strings.Cut(step, ": ")
		verb, v, _ := strings.Cut(step, " ")
		switch verb {
		case "":
		case "relist":
			s.Listed()
		case "reply", "lost", "look":
			_, _ = s.Request(store.Key{}, verb == "look", func() (*store.Version, error) {
				if play(s, strings.ReplaceAll(during, " and ", ", ")); verb == "lost" {
					return nil, io.ErrUnexpectedEOF
				}
				return version(v), nil
			})
		default:
			s.Observe(store.Key{}, store.Event{Version: version(v), Initial: verb == "list", Deleted: verb == "delete" || verb == "missed", Missed: verb == "missed"})
		}
	}
}

func TestAnEarlierObjectOfADeletedChildsNameStaysGone(t *testing.T) {
	const recreatedAndDeleted = "list a3x, reply none, reply b5x, reply none, "
	for steps, want := range map[string]string{
		"":                      "none",
		"delete a4x, event b5x": "none",
		"delete a4x, event b5x, delete b6x, event c7x": "c7x",
		"relist, event a2x":                            "a2x", // etcd was restored
	} {
		s := store.New(func(types.NamespacedName) {})
		play(s, recreatedAndDeleted+steps)
		assert.Equal(t, version(want), s.Get(store.Key{}).Version, steps)
	}
}

func TestTheNewestVersionWinsAndOnlyNewsRequeues(t *testing.T) {
	for steps, want := range map[string]string{
		"list a1x":                                    "a1x",
		"event a1x":                                   "a1x requeued",
		"list a1x, event a2x":                         "a2x",
		"list a5x, event a2y":                         "a2y requeued", // etcd was restored
		"list a1x, delete a2x":                        "none requeued",
		"reply a1x, event a1x":                        "a1x",
		"reply a1x: event a1x":                        "a1x",
		"reply a1x, reply a2y, event a1x":             "a2y",
		"reply a1x: event a1x and event a2y":          "a2y requeued",
		"reply a1x: event a1x and delete a2x":         "none requeued",
		"list a1x, reply a3x, delete a2x":             "a3x", // its label was removed and put back
		"list a1x, reply a2y, missed a1x":             "none requeued",
		"list a1x, reply none, event a2x":             "none",
		"list a1x, reply none, delete a2x":            "none",
		"list a1x, reply none: delete a2x":            "none",
		"list a1x, reply none, reply b3x, delete a2x": "b3x",
		"list a1x, reply none, reply a2y, delete a3y": "none requeued",
		"reply a1x, reply none, relist, event a1x":    "a1x requeued",
		"reply none: event a1x":                       "a1x requeued",
		"reply a1x, relist":                           "a1x unsure requeued",
		"reply a1x: relist":                           "a1x unsure requeued",
		"reply a1x, relist, event a1x":                "a1x requeued",
		"reply a1x, relist, reply none":               "none requeued",
		"reply a1x, event a1x, relist":                "a1x",
		"lost":                                        "none",
		"list a1x, look a2y, event a2y":               "a2y requeued",
		"list a1x, look a2x":                          "a2x",
		"list a1x, look none, delete a2x":             "none requeued",
		"list a1x, lost":                              "a1x unsure",
		"lost: event a1x":                             "a1x unsure requeued",
		"list a1x, lost, reply a2y":                   "a2y",
	} {
		var requeued string
		s := store.New(func(types.NamespacedName) { requeued = " requeued" })
		play(s, steps)
		known, got := s.Get(store.Key{}), "none"
		if known.Version != nil {
			got = known.Version.GetName()
		}
		if known.Unsure {
			got += " unsure"
		}
		assert.Equal(t, want, got+requeued, steps)
		assert.Equal(t, known.Version, s.Owned("owner")[store.Key{}], steps)
	}
}
