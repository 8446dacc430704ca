// Package e2e tests the real programs together, as users run them.
package e2e
