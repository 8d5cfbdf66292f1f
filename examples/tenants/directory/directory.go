// Package directory is the tenants service's own code. It knows nothing of the feed: triggers publish
// whatever it writes.
package directory

import (
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"regexp"
	"strings"

	"github.com/go-chi/chi/v5"
	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

// Tenant is a customer.
type Tenant struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Messages holds the tenant's own wording, by message key.
	Messages map[string]string `json:"messages" gorm:"type:json;serializer:json"`
	// BillingEmail is not among the Published columns, so it never leaves this service.
	BillingEmail string `json:"billing_email"`
}

// Published are the columns that other services may see.
var Published = []string{"id", "name", "messages"}

var tenantID = regexp.MustCompile(`^[a-z0-9-]{1,64}$`)

// Save creates or replaces a tenant.
func Save(db *gorm.DB, t Tenant) error {
	return db.Clauses(clause.OnConflict{UpdateAll: true}).Create(&t).Error
}

// Routes serves PUT and DELETE on /tenants/{id}.
func Routes(db *gorm.DB) http.Handler {
	r := chi.NewRouter()
	r.Put("/tenants/{id}", func(w http.ResponseWriter, r *http.Request) {
		if t, err := decode(w, r); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		} else {
			answer(w, Save(db.WithContext(r.Context()), t))
		}
	})
	r.Delete("/tenants/{id}", func(w http.ResponseWriter, r *http.Request) {
		answer(w, db.WithContext(r.Context()).Delete(&Tenant{}, "id = ?", chi.URLParam(r, "id")).Error)
	})
	return r
}

func decode(w http.ResponseWriter, r *http.Request) (t Tenant, err error) {
	// Escaping can make JSON six times as long, and a state must stay under 1 MiB.
	body := json.NewDecoder(http.MaxBytesReader(w, r.Body, 128<<10))
	body.DisallowUnknownFields()
	if err := body.Decode(&t); err != nil {
		return t, errors.New("the body is not a tenant in JSON: " + err.Error())
	}
	if t.ID = chi.URLParam(r, "id"); !tenantID.MatchString(t.ID) {
		return t, errors.New("an id is up to 64 lower-case letters, digits and hyphens")
	}
	if t.Name == "" || strings.ContainsRune(t.Name+t.BillingEmail, 0) {
		return t, errors.New("a tenant needs a name, and no NUL in it or in its billing_email")
	}
	return t, nil
}

func answer(w http.ResponseWriter, err error) {
	if err != nil {
		slog.Error("writing a tenant", "error", err)
		http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
