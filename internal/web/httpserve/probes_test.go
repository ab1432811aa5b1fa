package httpserve

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestProbesRedirectNothing(t *testing.T) {
	reply := httptest.NewRecorder()
	WithProbes(http.NotFoundHandler()).ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/v1//tokens", nil))
	if reply.Code != http.StatusNotFound {
		t.Fatalf("an unclean path got %d", reply.Code)
	}
}
