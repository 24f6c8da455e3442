package serve

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
)

// writeError answers with an error in the form of the distribution protocol.
func writeError(w http.ResponseWriter, status int, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]any{"errors": []map[string]string{{"code": "UNKNOWN", "message": message}}})
}

func writeJSON(w http.ResponseWriter, mediaType string, value any) {
	w.Header().Set("Content-Type", mediaType)
	_ = json.NewEncoder(w).Encode(value)
}

// paginate returns the page of a sorted list that the parameters "last" and "n"
// ask for, and sets the link to the next page. The result is never nil.
func paginate(w http.ResponseWriter, r *http.Request, names []string) []string {
	query := r.URL.Query()
	names = slices.DeleteFunc(names, func(name string) bool { return name <= query.Get("last") })
	limit, err := strconv.Atoi(query.Get("n"))
	hasLimit := err == nil && limit >= 0
	if hasLimit && limit < len(names) {
		names = names[:limit]
		if limit > 0 {
			query.Set("last", names[limit-1])
			w.Header().Set("Link", fmt.Sprintf(`<%s?%s>; rel="next"`, r.URL.Path, query.Encode()))
		}
	}
	return append([]string{}, names...)
}
