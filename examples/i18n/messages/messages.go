// Package messages serves each tenant's wording from a local copy of the tenants, so that it needs the
// tenants service only to learn of changes.
package messages

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net/http"

	"github.com/go-chi/chi/v5"
	"google.golang.org/grpc"
	"gorm.io/gorm"

	"github.com/outfeed/outfeed/consumer"
	"github.com/outfeed/outfeed/consumer/mirror"
)

// defaults apply where a tenant has no wording of its own.
var defaults = map[string]string{"welcome": "Welcome", "sign_in": "Sign in", "colleagues": "Colleagues"}

// tenant is a row of the local copy. It has the columns that the tenants service publishes.
type tenant struct {
	ID       string
	Name     string
	Messages map[string]string `gorm:"type:json;serializer:json"`
}

// Service is the i18n service.
type Service struct{ db *gorm.DB }

// Open creates the local copy's table if it is missing.
func Open(db *gorm.DB) (*Service, error) { return &Service{db}, db.AutoMigrate(&tenant{}) }

// Follow keeps the local copy current until ctx ends. It outlasts the producer's outages.
func (s *Service) Follow(ctx context.Context, conn grpc.ClientConnInterface, log *slog.Logger) error {
	tenants := mirror.New(s.db, conn, mirror.Config{Type: "tenant", Table: "tenants"})
	return consumer.Run(ctx, conn, consumer.Config{Name: "i18n", Logger: log}, tenants)
}

// Routes serves GET /tenants/{id}/messages: every key, with the tenant's wording over the default.
func (s *Service) Routes() http.Handler {
	r := chi.NewRouter()
	r.Get("/tenants/{id}/messages", func(w http.ResponseWriter, r *http.Request) {
		var t tenant
		switch err := s.db.WithContext(r.Context()).Take(&t, "id = ?", chi.URLParam(r, "id")).Error; {
		case errors.Is(err, gorm.ErrRecordNotFound):
			http.Error(w, "no such tenant", http.StatusNotFound)
		case err != nil:
			slog.Error("reading a tenant", "error", err)
			http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
		default:
			all := maps.Clone(defaults)
			maps.Copy(all, t.Messages)
			w.Header().Set("Content-Type", "application/json")
			_ = json.NewEncoder(w).Encode(all)
		}
	})
	return r
}
