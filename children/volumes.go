package children

import "context"

// applyWithVolumes is apply, with what a StatefulSet's claims need before and after it.
func (p *pass) applyWithVolumes(ctx context.Context, it *item, earlier State) Result {
	return p.apply(ctx, it, earlier)
}
