// Package webtest runs the TypeScript SDK and the two pages in headless Chromium, against the real binary.
package webtest
