package lease

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/internal/sqldb"
)

// Member is a replica that offers to work for a group. Its row is named "GROUP#ID", and holds the offer.
type Member struct{ Name, Offer string }

// Membership keeps one replica among a group's members.
type Membership struct {
	Member
	row     *Lease
	prefix  string
	renewed time.Time
}

// Join prepares a membership, which begins with the first Meet.
func (t Table) Join(group, offer string) (*Membership, error) {
	// These ids sort by age, so a replica that joins takes nothing unless there is enough to share.
	id, err := uuid.NewV7()
	if err != nil {
		return nil, err
	}
	self := Member{Name: group + "#" + id.String(), Offer: offer}
	return &Membership{Member: self, row: &Lease{table: t, name: self.Name, holder: offer}, prefix: group + "#"}, nil
}

// Leave saves the others the wait.
func (m *Membership) Leave(ctx context.Context) { m.row.release(ctx) }

// Meet renews the member's row if that is due, and returns the group's live members, oldest first.
func (m *Membership) Meet(ctx context.Context) ([]Member, error) {
	t := m.row.table
	ctx, cancel := context.WithTimeout(ctx, t.ttl())
	defer cancel()
	if now := time.Now(); now.Sub(m.renewed) >= t.tick() {
		if _, err := m.row.insert(ctx, sqldb.Upsert([]string{"name"}, "expires")); err != nil {
			return nil, err
		}
		m.renewed = now
	}
	rows, err := t.look(ctx, "substr(name, 1, length(?)) = ?", m.prefix, m.prefix)
	var members []Member
	for _, r := range rows {
		// If a write here fails, the next round tries again.
		if r.Remaining > t.ttl().Milliseconds() {
			_ = t.shorten(ctx, r.Name)
		}
		if r.Remaining <= 0 {
			_ = t.deleteExpired(ctx, r.Name)
		} else {
			members = append(members, Member{Name: r.Name, Offer: r.Holder})
		}
	}
	slices.SortFunc(members, func(a, b Member) int { return strings.Compare(a.Name, b.Name) })
	return members, err
}

// seenRow is a lease as it is read.
type seenRow struct {
	Name, Holder string
	Remaining    int64 // milliseconds
}

func (t Table) look(ctx context.Context, condition string, args ...any) (rows []seenRow, err error) {
	err = t.DB.Find(ctx, t.DB.Pool, t.Name, func(db *gorm.DB) *gorm.DB {
		return db.Select("name, holder, expires - ? as remaining", sqldb.Now).Where(condition, args...).Find(&rows)
	})
	return rows, err
}
