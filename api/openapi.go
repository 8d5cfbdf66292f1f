package api

import (
	_ "embed"
	"net/http"
)

//go:embed openapi.yaml
var openAPI []byte

func getOpenAPI(w http.ResponseWriter, r *http.Request, _ access) error {
	if err := readQuery(r).done(); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/yaml")
	_ = send(w, openAPI)
	return nil
}
