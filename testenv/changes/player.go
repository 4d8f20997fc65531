package changes

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"
)

// waveWidth is the number of lanes that share a server, if they can.
const waveWidth = 32

// player spreads lanes over servers.
type player struct {
	stage *stage
	slots chan struct{}
	// width is the number of lanes in a wave.
	width int
	// slow means that the operator polls, or waits between two writes. So every step is patient.
	slow bool
	// deadline is when the last wave may start, if it is set.
	deadline time.Time

	mu       sync.Mutex
	onPlayed func(changes int)
	every    rate.Sometimes
	// crashes are those of a wave that none of its lanes had alone.
	crashes []symptom
}

func (p *player) overdue() bool { return !p.deadline.IsZero() && time.Now().After(p.deadline) }

func (p *player) manner() string {
	text := "changes are played many at a time, each in a namespace of its own"
	if p.width == 1 {
		text = "each change gets a server to itself, since a copy of the samples in another namespace ends differently"
	}
	if p.slow {
		text += "; each step waits long, since the operator acts on a timer"
	}
	return text
}

// each calls play for several waves at a time, in their order.
func (p *player) each(ctx context.Context, waves [][]*lane, play func(context.Context, []*lane) error) error {
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(cap(p.slots))
	for _, lanes := range waves {
		all.Go(func() error { return play(ctx, lanes) })
	}
	return all.Wait()
}

func (p *player) playWave(ctx context.Context, w wave) error {
	p.slots <- struct{}{}
	defer func() { <-p.slots }()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return p.stage.play(ctx, w.play)
}

// playLanes plays each lane to its end, unless the time is over. If a wave fails, each
// of its lanes is played again by itself.
func (p *player) playLanes(ctx context.Context, c *cast, lanes []*lane, alone bool) error {
	patient := func(ph phase) bool { return p.slow || (alone && ph != starting) }
	var play func(context.Context, []*lane) error
	play = func(ctx context.Context, lanes []*lane) error {
		for _, l := range lanes {
			l.outcome = outcome{} // It may be from a wave that failed.
		}
		if !alone && p.overdue() {
			return nil
		}
		failure := p.playWave(ctx, wave{c, lanes, deleting, patient})
		if failure == nil && !alone {
			p.count(lanes)
		}
		if failure == nil || len(lanes) == 1 {
			return failure
		}
		err := p.each(ctx, slices.Collect(slices.Chunk(lanes, 1)), play)
		p.noteCrash(failure, lanes)
		return err
	}
	width := p.width
	if alone {
		width = 1
	}
	return p.each(ctx, slices.Collect(slices.Chunk(lanes, width)), play)
}

func (p *player) count(lanes []*lane) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.onPlayed(len(slices.DeleteFunc(slices.Clone(lanes), func(l *lane) bool { return l.to == nil })))
}

// noteCrash keeps the panic or the exit of a wave, unless one of its lanes shows a crash.
func (p *player) noteCrash(failure error, lanes []*lane) {
	crash, isOne := errors.AsType[waveCrash](failure)
	if !isOne || slices.ContainsFunc(lanes, func(l *lane) bool { return l.secrets == nil || l.ends[deleting].Snapshot == nil }) {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.crashes = append(p.crashes, crash.symptom)
}

// waveCrash is a panic or an exit that any lane may have caused, or several together.
type waveCrash struct{ symptom }

func (c waveCrash) Error() string { return c.Message }
