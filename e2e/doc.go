// Package e2e tests the built binary as its users run it.
package e2e
