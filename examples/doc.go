// Package examples holds a producer, tenants, and a consumer, i18n. Its tests run both, alone and as
// docker-compose.yml has them. docs/install.md is the tour.
package examples
