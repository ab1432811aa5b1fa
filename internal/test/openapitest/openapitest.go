// Package openapitest holds the OpenAPI files in docs against the servers that they describe.
package openapitest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
)

// The files, by the API that they describe.
const (
	Broker = "openapi.yaml"
	Rooms  = "openapi-rooms.yaml"
)

// Contract is one file. It is safe for concurrent use.
type Contract struct {
	t      testing.TB
	routes map[string]*routers.Route // by "METHOD /path"

	mu        sync.Mutex
	succeeded map[string]bool
}

// Load reads a file, and ends the test unless it is valid OpenAPI.
func Load(t testing.TB, name string) *Contract {
	t.Helper()
	_, here, _, _ := runtime.Caller(0)
	loader := openapi3.NewLoader()
	loader.IsExternalRefsAllowed = true // the room API borrows the broker's schemas
	spec, err := loader.LoadFromFile(filepath.Join(filepath.Dir(here), "..", "..", "..", "docs", name))
	if err == nil {
		err = spec.Validate(t.Context())
	}
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	c := &Contract{t: t, routes: map[string]*routers.Route{}, succeeded: map[string]bool{}}
	for path, item := range spec.Paths.Map() {
		for method, operation := range item.Operations() {
			c.routes[method+" "+path] = &routers.Route{
				Spec: spec, Path: path, PathItem: item, Method: method, Operation: operation,
			}
			for _, response := range operation.Responses.Map() {
				for _, content := range response.Value.Content {
					forbidOtherFields(content.Schema)
				}
			}
		}
	}
	return c
}

// forbidOtherFields makes an undocumented field fail a test. The files allow them, since clients must.
func forbidOtherFields(ref *openapi3.SchemaRef) {
	if ref == nil {
		return
	}
	if len(ref.Value.Properties) > 0 {
		ref.Value.AdditionalProperties.Has = new(false)
	}
	forbidOtherFields(ref.Value.Items)
	for _, property := range ref.Value.Properties {
		forbidOtherFields(property)
	}
}

// ExpectRoutes compares the operations with a server's routes, each of the form "METHOD /path".
func (c *Contract) ExpectRoutes(served []string) {
	c.t.Helper()
	for _, route := range served {
		if c.routes[route] == nil {
			c.t.Errorf("%s is served, but not documented", route)
		}
	}
	for route := range c.routes {
		if !slices.Contains(served, route) {
			c.t.Errorf("%s is documented, but not served", route)
		}
	}
}

// Watch passes requests to a server. It validates every reply, and every request that the server accepts.
func (c *Contract) Watch(server http.Handler) http.Handler {
	mux := http.NewServeMux()
	for pattern, route := range c.routes {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			body, err := io.ReadAll(r.Body)
			if err != nil {
				return // the caller has gone
			}
			reply := httptest.NewRecorder()
			r.Body = io.NopCloser(bytes.NewReader(body))
			server.ServeHTTP(reply, r)
			if r.Context().Err() != nil {
				return
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			if err := c.check(route, r, reply); err != nil {
				c.t.Errorf("%s %s, answered with %d: %v", r.Method, r.URL, reply.Code, err)
			}
			maps.Copy(w.Header(), reply.Header())
			w.WriteHeader(reply.Code)
			_, _ = reply.Body.WriteTo(w) // fails only when the caller has gone
		})
	}
	return mux
}

func (c *Contract) check(route *routers.Route, r *http.Request, reply *httptest.ResponseRecorder) error {
	options := &openapi3filter.Options{
		IncludeResponseStatus: true, SkipSettingDefaults: true, AuthenticationFunc: requireAuthorization,
	}
	request := &openapi3filter.RequestValidationInput{
		Request: r, Route: route, Options: options, PathParams: map[string]string{},
	}
	for _, parameter := range route.PathItem.Parameters {
		request.PathParams[parameter.Value.Name] = r.PathValue(parameter.Value.Name)
	}
	if reply.Code < http.StatusMultipleChoices {
		c.mu.Lock()
		c.succeeded[r.Pattern] = true
		c.mu.Unlock()
		if err := openapi3filter.ValidateRequest(r.Context(), request); err != nil {
			return err
		}
	}
	response := &openapi3filter.ResponseValidationInput{
		RequestValidationInput: request, Status: reply.Code, Header: reply.Header(), Options: options,
	}
	return openapi3filter.ValidateResponse(r.Context(), response.SetBodyBytes(reply.Body.Bytes()))
}

// requireAuthorization catches a route that is documented as closed, and served to anyone.
func requireAuthorization(_ context.Context, input *openapi3filter.AuthenticationInput) error {
	if input.RequestValidationInput.Request.Header.Get("Authorization") == "" {
		return errors.New("there is no Authorization header")
	}
	return nil
}

// Unexercised lists the operations that [Contract.Watch] has not seen succeed.
func (c *Contract) Unexercised() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.routes)), func(route string) bool { return c.succeeded[route] })
}
