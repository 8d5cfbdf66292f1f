package status

import "time"

// Phase is how far a mirror of tracked types has come.
type Phase string

// The phases.
const (
	Filling    Phase = "filling"
	CatchingUp Phase = "catching up"
	Consistent Phase = "consistent"
)

// Copy is the zero value for anything but a mirror of tracked types.
type Copy struct {
	Phase Phase `json:"phase"`
	// AsOf is the instant of the producer that its tables show. It is zero until the first one.
	AsOf time.Time `json:"as_of,omitzero"`
}

// AsOfStep is how far an idle mirror's AsOf moves before it is worth a write.
const AsOfStep = 10 * time.Second

// Stopped is c once its mirror does not run, and so falls behind.
func (c Copy) Stopped() Copy {
	if c.Phase == Consistent {
		c.Phase = CatchingUp
	}
	return c
}
