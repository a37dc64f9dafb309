// Package packaging tests the ways in which users get schedd: go install from a
// clone, a release archive, and importing the client into a module of their own.
package packaging
