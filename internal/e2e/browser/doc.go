// Package browser tests the pages in headless Chromium.
package browser
