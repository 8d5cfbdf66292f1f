package gormsink

import "gorm.io/gorm"

type sqlite struct{}

// The checkpoint comes first, so that the transaction waits for the write lock before it reads.
func (sqlite) apply(tx *gorm.DB, handle, checkpoint func(*gorm.DB) error) error {
	if err := checkpoint(tx); err != nil {
		return err
	}
	return handle(tx)
}
