package gormsink

import "gorm.io/gorm"

type postgres struct{}

// The checkpoint comes last, so that a paused copy holds no lock on it.
func (postgres) apply(tx *gorm.DB, handle, checkpoint func(*gorm.DB) error) error {
	if err := handle(tx); err != nil {
		return err
	}
	return checkpoint(tx)
}
