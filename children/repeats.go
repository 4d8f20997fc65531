package children

import (
	"maps"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconcilekit/reconcilekit/children/internal/store"
)

// One intent may be written to a child this often in a row, and then once in each interval.
const (
	repeatBurst    = 10
	repeatInterval = 30 * time.Second
)

// repeats slows down a fight with another writer. A new intent is never held up.
type repeats struct {
	mu     sync.Mutex
	writes map[repeatKey]repeat
}

type repeatKey struct {
	child store.Key
	owner types.UID
}

type repeat struct {
	write   string
	limiter *rate.Limiter
}

// delay says how long it is until write may be written again.
func (r *repeats) delay(key repeatKey, write string, now time.Time) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last := r.writes[key]; last.write == write {
		return time.Duration(max(0, 1-last.limiter.TokensAt(now)) * float64(repeatInterval))
	}
	return 0
}

func (r *repeats) wrote(key repeatKey, write string, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.writes[key].write != write {
		r.writes[key] = repeat{write, rate.NewLimiter(rate.Every(repeatInterval), repeatBurst)}
	}
	r.writes[key].limiter.AllowN(now, 1)
}

// expire frees the records of children that have been left in peace.
func (r *repeats) expire(now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.writes, func(_ repeatKey, last repeat) bool { return last.limiter.TokensAt(now) >= repeatBurst })
}
