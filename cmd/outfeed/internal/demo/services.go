package demo

import (
	"encoding/json"
	"errors"
	"maps"
	"net/http"

	"gorm.io/gorm"
	"gorm.io/gorm/clause"
)

// tenant is a row of the tenants service's table, and of the i18n service's copy.
type tenant struct {
	ID   string `json:"-"`
	Name string `json:"name"`
	// Messages holds the tenant's own wording, by message key.
	Messages map[string]string `json:"messages" gorm:"type:json;serializer:json"`
}

func newTenant(id, name, welcome string) *tenant {
	return &tenant{ID: id, Name: name, Messages: map[string]string{"welcome": welcome}}
}

// save creates or replaces a tenant. It knows nothing of the feed: triggers publish what it writes.
func save(db *gorm.DB, t *tenant) error {
	return db.Clauses(clause.OnConflict{UpdateAll: true}).Create(t).Error
}

// tenantsService lets the user change a tenant.
func tenantsService(db *gorm.DB) http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("PUT /tenants/{id}", func(w http.ResponseWriter, r *http.Request) {
		t := &tenant{ID: r.PathValue("id")}
		// Escaping can make JSON six times as long, and a state must stay under 1 MiB.
		body := json.NewDecoder(http.MaxBytesReader(w, r.Body, 128<<10))
		body.DisallowUnknownFields()
		if err := body.Decode(t); err != nil {
			http.Error(w, "the body is not a tenant in JSON: "+err.Error(), http.StatusBadRequest)
			return
		}
		if err := save(db.WithContext(r.Context()), t); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		w.WriteHeader(http.StatusNoContent)
	})
	return routes
}

// i18nService answers from its own copy, with a tenant's wording over the defaults.
func i18nService(db *gorm.DB) http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /tenants/{id}/messages", func(w http.ResponseWriter, r *http.Request) {
		var t tenant
		err := db.WithContext(r.Context()).Take(&t, "id = ?", r.PathValue("id")).Error
		switch {
		case errors.Is(err, gorm.ErrRecordNotFound):
			http.Error(w, "no such tenant", http.StatusNotFound)
		case err != nil:
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		default:
			messages := map[string]string{"welcome": "Welcome", "sign_in": "Sign in", "colleagues": "Colleagues"}
			maps.Copy(messages, t.Messages)
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(messages)
		}
	})
	return routes
}
