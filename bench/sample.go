package main

import (
	"context"
	"slices"
)

// sample holds one figure from each run.
type sample []float64

func (s sample) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func sampleOf[R any](runs []R, figure func(R) float64) sample {
	s := make(sample, len(runs))
	for i, r := range runs {
		s[i] = figure(r)
	}
	return s
}

// alternate runs each side once as a warm-up, which it discards, and then
// repeats times. Each round goes in the opposite order to the one before, so
// that a drift of the machine or the server favours nobody.
func alternate[S, R any](ctx context.Context, sides []S, repeats int, run func(side S, warmUp bool) (R, error)) ([][]R, error) {
	results := make([][]R, len(sides))
	for round := range repeats + 1 {
		for i := range sides {
			if round%2 == 0 {
				i = len(sides) - 1 - i
			}
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			r, err := run(sides[i], round == 0)
			if err != nil {
				return nil, err
			}
			if round > 0 {
				results[i] = append(results[i], r)
			}
		}
	}
	return results, nil
}
